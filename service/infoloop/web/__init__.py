"""The dashboard and the reports. Python picks the numbers to show, and the modules in `static/` draw them for both."""
