"""What the caller handed over: one `Table` out, and a way to label results."""
