"""A frozen plan in plain sentences, as Markdown. `document.py` has its outline."""
