"""The pages: two reports and the dashboard."""
