"""Rules, rankings, submissions, device ratings and published figures."""
