"""Write the reference pages."""

from pathlib import Path

from seqfuzz.fuzz.manual import bugs, commands, entries, features, routes

PAGES = {
    "bugs": bugs.page,
    "commands": commands.page,
    "entries": entries.page,
    "features": features.page,
    "routes": routes.page,
}

if __name__ == "__main__":
    # All are made first, so that a damaged entry leaves the pages as they were.
    for name, text in {name: page() for name, page in PAGES.items()}.items():
        Path(f"docs/reference/{name}.md").write_text(text, encoding="utf-8")
