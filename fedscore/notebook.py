"""How results appear in a notebook."""

import html


class ShownAsText:
    """In a notebook, it appears as it prints."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
