"""What the pages share."""

import base64

import jinja2


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("barlow.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda share: "n/a" if share is None else f"{share:.1%}"
    environment.filters["count"] = "{:,}".format
    return environment.get_template(f"{name}.html.jinja")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
