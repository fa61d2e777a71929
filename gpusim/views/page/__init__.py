"""The pictures as one HTML file, which needs no network and no install.

Python turns a recording, an MMA or a layout into plain data, as `schema.py` describes it. `document.py` puts that
into a file, with the scripts in `assets/`, which draw it. The scripts simulate nothing.
"""
