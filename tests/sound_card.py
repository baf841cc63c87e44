"""What a sound H100 SXM reads, both in a sensor's `Reading` and in a result's `Telemetry`."""

H100_READINGS = {
    "max_clock_mhz": 1980.0,
    "power_limit_w": 700.0,
    "default_power_limit_w": 700.0,
    "link_width": 16,
    "max_link_width": 16,
    "card_link_width": 16,
    "link_generation": 5,
    "max_link_generation": 5,
    "card_link_generation": 5,
    "nvlinks": 18,
    "nvlinks_up": 18,
    "uncorrected_errors": 0,
    "corrected_errors": 0,
    "remapped_rows": 0,
}
