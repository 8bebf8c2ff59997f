"""The report's figures of the front, with each point a link to its score."""

from collections.abc import Mapping
from xml.dom import minidom

from markupsafe import Markup

from fedscore.development.result import Result
from fedscore.report.drawing import styled
from fedscore.report.front import front_figures, headline, point_id
from fedscore.report.subject import Subject
from fedscore.scores.front import Front


def linked_figures(result: Result, addresses: Mapping[str, str]) -> list[tuple[Markup, str]]:
    """Each form's figure as SVG, with its caption. `addresses` holds the page of each member, by its label."""
    with styled():
        figures = front_figures(Subject(result.score, result.validation, result.study, result.front), result.front)
    return [(_linked(figure.svg, result.front, addresses), figure.caption) for figure in figures]


def _linked(svg: str, front: Front, addresses: Mapping[str, str]) -> Markup:
    document, members = minidom.parseString(svg), {point_id(member): member for member in front}
    _move_styles_to_attributes(document)
    for group in document.getElementsByTagName("g"):
        if member := members.get(group.getAttribute("id")):
            link, title = document.createElement("a"), document.createElement("title")
            text = f"{member.label}: {headline(member)[1].text()}, from {', '.join(member.score.variables)}"
            title.appendChild(document.createTextNode(text))
            link.setAttribute("href", addresses[member.label])
            for child in (title, *group.childNodes):
                link.appendChild(child)
            group.appendChild(link)
    return Markup(document.getElementsByTagName("svg")[0].toxml())


def _move_styles_to_attributes(document: minidom.Document) -> None:
    """The pages' content security policy forbids inline styles, but not SVG's presentation attributes."""
    for element in document.getElementsByTagName("*"):
        if element.tagName == "style" and element.parentNode:
            element.parentNode.removeChild(element)
        elif element.hasAttribute("style"):
            for declaration in element.getAttribute("style").split(";"):
                name, _, value = declaration.partition(":")
                element.setAttribute(name.strip(), value.strip())
            element.removeAttribute("style")
