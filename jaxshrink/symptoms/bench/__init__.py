"""What the passes on a Program need from a live JAX: its types, its values, and whether it still fails."""

from jaxshrink.symptoms.bench.bench import Bench, Stages, Start, filled
