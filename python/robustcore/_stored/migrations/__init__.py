"""Each file here brings old states of one subject up to date, or holds a class that only they need.

All of them are imported when the first old state is opened.
"""
