"""The controls that the probe can run. `probe/transform/controls.py` knows each by its name."""

from jaxshrink.judge.contract import Control

OF_DERIVATIVES = [Control("without differentiation"), Control("in forward mode")]
OF_TRANSFORMATIONS = [*OF_DERIVATIVES, Control("without vmap")]
WITHOUT_JIT, ON_THE_CPU = Control("without jit"), Control("on the CPU")
WITHOUT_VARYING_AXES = Control("with check_vma=False")
WAITING = Control("with a wait after each call")
AT_THE_REFERENCE = "at the reference"
