"""How results appear in a notebook."""

import html


class ShownAsText:
    """A mixin that makes an object appear in a notebook as it prints."""

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
