"""What is measured and what came of it, as data: cases, results, their key, statistics and files."""
