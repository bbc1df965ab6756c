"""Time limits, in seconds. The construct builds to these, and `doctor` checks for them."""

TRIAGE_TIMEOUT = 30  # Lambda refuses a queue that hides a message for less, and this is SQS's default.
BATCH_WINDOW = 1
# Lambda's advice, which leaves room for a throttled batch to be tried again before it reappears.
VISIBILITY_TIMEOUT = 6 * TRIAGE_TIMEOUT + BATCH_WINDOW
RETENTION = 14 * 86400  # The most that SQS allows.

DISPATCH_TIMEOUT = 900
RECORDING_TIME = 30  # Seconds allowed for writing a round's outcomes to the ledger.
