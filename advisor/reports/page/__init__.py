"""The report: one HTML page that needs no network. Charts are SVG, so only the table of tenants needs a script."""

from advisor.reports.page.render import render_page

__all__ = ["render_page"]
