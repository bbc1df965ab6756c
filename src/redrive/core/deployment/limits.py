"""Time limits, in seconds. The construct builds to these, and `doctor` checks for them."""

TRIAGE_TIMEOUT = 30  # Lambda refuses a queue that hides a message for less, and this is SQS's default.
BATCH_WINDOW = 1
# Lambda's advice, which leaves room for a throttled batch to be tried again before it reappears.
VISIBILITY_TIMEOUT = 6 * TRIAGE_TIMEOUT + BATCH_WINDOW
RETENTION = 14 * 86400  # The most that SQS allows.

# What a rule's or a schedule's retry policy may hold.
RETRY_ATTEMPTS = range(186)
EVENT_AGE = range(60, 86400 + 1)

THROTTLED_CALL_TIME = 6  # For which a call to the ledger is tried again, unless its caller gives a time.
STORING_TIME = TRIAGE_TIMEOUT - 2 * THROTTLED_CALL_TIME  # After this, triage leaves the rest in the DLQ.

DISPATCH_TIMEOUT = 900
RECORDING_TIME = 30  # Seconds allowed for writing a round's outcomes to the ledger.
START_WINDOW = 20  # A round that waits for a function starts no call later than this after its first.
# The longest that a round can wait for a function, and still be recorded by a run that has just begun.
LONGEST_WAIT = DISPATCH_TIMEOUT - RECORDING_TIME - START_WINDOW - 30
