"""What "the same failure" means."""

from jaxshrink.execute.failure.fingerprint import fingerprint, headline
from jaxshrink.execute.failure.output import crashed, exceptions_in, from_output
from jaxshrink.execute.failure.record import BACKEND_ERRORS, Failure, Kind, Phase, digest_of, raised
