"""Do two tables have the same mean?"""
