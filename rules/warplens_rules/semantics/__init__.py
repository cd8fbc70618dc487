"""What names mean and what types are: lookup, overloads, templates and layout."""
