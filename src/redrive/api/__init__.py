"""The Python API, on which the command line and the console are built. `redrive` exports these names."""

from redrive.api.client import Client as Client
from redrive.api.jobs import Job as Job
from redrive.api.jobs import Plan as Plan
from redrive.api.values import Incident as Incident
from redrive.api.values import Letter as Letter
from redrive.api.values import Status as Status
from redrive.core.errors import InputError as InputError
from redrive.core.errors import NothingSelected as NothingSelected
from redrive.core.errors import RedriveError as RedriveError
from redrive.core.jobs.outcomes import JobStatus as JobStatus
from redrive.core.letters.enums import Cause as Cause
from redrive.core.letters.enums import State as State
