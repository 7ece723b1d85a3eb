"""Best responses, judged against the log to which the model was fitted."""
