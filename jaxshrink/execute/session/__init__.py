"""What stays the same throughout one run: its options, its clock, its machine, and where it reports."""

from jaxshrink.execute.session.clock import Clock
from jaxshrink.execute.session.finding import Blame, Finding, Run, of_the_repro
from jaxshrink.execute.session.log import Log, Progress
from jaxshrink.execute.session.options import Options
from jaxshrink.execute.session.session import Environment, Session
