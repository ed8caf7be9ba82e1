"""Human review: the page, the spreadsheet, reviewers' decisions and how they apply."""
