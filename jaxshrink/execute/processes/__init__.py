"""Child processes and scratch folders that never outlive the driver, however it ends."""

from jaxshrink.execute.processes.child import Child, Ending, Free, Limit, run
from jaxshrink.execute.processes.lifetime import scratch_folder
from jaxshrink.execute.processes.means import best_means, means_for_a_stranger
