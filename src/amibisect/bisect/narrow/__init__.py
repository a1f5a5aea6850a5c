"""From the first bad release to the packages at fault."""
