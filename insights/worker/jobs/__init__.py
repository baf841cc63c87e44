"""What each workload does on a device."""
