"""Arguments, results and reports of kernel runs."""
