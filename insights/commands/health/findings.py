"""The findings that only `health` gives. Speeds and readings have theirs in `insights.judges`."""

from insights.core.finding import Code

# fmt: off
WRONG_ANSWER = Code("wrong-answer", "faulty", "{test}: {error}")

BURN_IN_SLOW = Code(
    "burn-in-slow", "degraded",
    "It ran the burn-in {percent:.0f}% slower than other devices of its kind, though its short tests were in order. "
    "Check its cooling and its power supply.")

NO_ACCELERATOR = Code(
    "no-accelerator", "unjudged",
    "No accelerator was found, so nothing was tested. If this machine should have one, check the card, its driver "
    "and any variable that hides it, such as CUDA_VISIBLE_DEVICES; the devices command says what each driver answers. "
    "To test the CPU, add -d cpu.")
TEST_FAILED = Code("test-failed", "unjudged", "{test} did not finish: {error}")
TESTS_PENDING = Code("tests-pending", "unjudged", "These tests have not run: {tests}. Finish them with --resume.")
TESTS_ABSENT = Code(
    "tests-absent", "unjudged",
    "The file holds only part of a health check. A verdict also needs these tests: {tests}. Run health again.")
UNCHECKED = Code("unchecked", "unjudged", "{test}: the file holds no check of its answer. Run health again.")
NO_READINGS = Code(
    "no-readings", "unjudged",
    "Its driver gave no readings to the end of the burn-in, so throttling and memory errors would go unseen. "
    "docs/sensors.md says what each vendor's readings need. Some drivers answer slowly, and need --seconds 10 or more.")
UNDESCRIBED = Code("undescribed", "unjudged", "The file plans tests for device {index}, but does not describe it.")

MILD_HEAT = Code("mild-heat", "note", "Heat throttled it in the burn-in, which cost only {percent:.1f}%.")
SOME_DEVICES = Code("some-devices", "note", "Only {tested} of this machine's {devices} devices were tested.")
# fmt: on
