"""The kinds of failure. Each has a file here, and a line in `table.py`."""

from jaxshrink.symptoms.symptom import Diagnosis, SourceRules, Symptom
from jaxshrink.symptoms.table import diagnose
