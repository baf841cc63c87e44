"""The speed that a known device's arithmetic cannot exceed. docs/leaderboard.md credits the figures."""

from insights.leaderboard.device_names import words

# Winograd convolutions spare about a third of this workload's operations, and cards boost above their rating.
HEADROOM = 2.0

# Dense TFLOPS in FP32, in TF32 and in 16 bits, for the fastest variant that has these words in its name.
# GeForce cards count at their FP16-accumulate rate. A figure that we could not source is the 16-bit one.
_PEAKS = {
    "h100": (66.9, 494.7, 989.4),
    "h200": (66.9, 494.7, 989.4),
    "a100": (19.5, 156.0, 312.0),
    "a40": (37.4, 74.8, 149.7),
    "a10": (31.2, 62.5, 125.0),
    "l40s": (91.6, 183.0, 362.0),
    "l40": (90.5, 90.5, 181.0),
    "l4": (30.3, 60.0, 121.0),
    "t4": (8.1, 8.1, 65.0),
    "v100": (15.7, 15.7, 125.0),
    "v100s": (16.4, 16.4, 130.0),
    "rtx 5090": (105.2, 419.2, 419.2),
    "rtx 4090": (82.6, 82.6, 330.3),
    "rtx 4080": (48.7, 48.7, 195.0),
    "rtx 3090": (40.0, 40.0, 160.0),
    "rtx 3080": (34.1, 34.1, 136.4),
    "rtx a6000": (38.7, 77.4, 154.9),
    "rtx 2080": (14.2, 14.2, 113.9),
    "titan rtx": (16.3, 16.3, 130.5),
    "mi300x": (1307.4, 1307.4, 1307.4),
}
_FAMILIES = [(set(name.split()), peaks) for name, peaks in _PEAKS.items()]


def most_tflops(device: str, arithmetic: str) -> float | None:
    """With headroom, so that an honest result is never refused. None for a device that is not known."""
    named = set(words(device))
    for family, (single, reduced, half) in _FAMILIES:
        if family <= named:
            if arithmetic == "FP32":
                return HEADROOM * max(single, reduced / 3)  # three TF32 products can make up one in FP32
            return HEADROOM * (reduced if arithmetic.startswith("TF32") else half)
    return None
