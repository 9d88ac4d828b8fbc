"""The records in what other programs save: web pages, CopyMeThat, Cooklang, Meal-Master and protocols.io."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

from clmsm_lib.data.files import tidy
from clmsm_lib.data.reading import WORDS
from clmsm_lib.data.reading.finding import (
    STEPS,
    Fields,
    first_of,
    objects_in,
    parsed_json,
    present,
    records_in,
)
from clmsm_lib.errors import InputError

_ADDRESSES = "//link[@rel='canonical']/@href | //meta[@property='og:url']/@content | //base/@href"
_AMOUNT = r"[ \d./]{7} [ A-Za-z]{2} "  # the columns of Meal-Master's quantity and unit
_UNITS = dict(pair.split("=") for pair in WORDS["mealmaster_units"])


def page_records(text: str) -> list[Any]:
    """By the scraper of the page's site, or from its schema.org data, or else as one or more texts."""
    import lxml.html

    page = lxml.html.document_fromstring(f"{text}<p>".encode(), lxml.html.HTMLParser(encoding="utf-8"))
    scripts = [parsed_json(each) for each in page.xpath("//script[contains(@type, 'ld+json')]/text()")]
    described = _with_steps(records_in({"@graph": scripts}))
    addresses = [*page.xpath(_ADDRESSES), *re.findall(r"saved from url=\(\d+\)(\S+)", text[:999])]
    if addresses or page.xpath("//*[@itemscope]"):
        address = next((each for each in addresses if "//" in each), "https://example.org")
        described = _scraped(text, address, described) or described
    # CopyMeThat has an element for each recipe, and marks its headings only by their ids and classes.
    recipes = page.xpath("//div[@class='recipe'][*[@id='name' or @class='name']]")
    for tag, path in ("h1", "@id='name' or @class='name'"), ("h3", "contains(@class, '_subheader')"):
        for element in page.xpath(f"//div[@class='recipe']//*[{path}]"):
            element.tag = tag
    return described or [{"text": f"<html>{lxml.html.tostring(x, encoding='unicode')}"} for x in recipes]


def _with_steps(records: list[Any]) -> list[Any]:
    return [record for record in records if record and present(record, STEPS)]


def _scraped(text: str, address: str, described: list[Any]) -> list[Any]:
    """recipe-scrapers knows hundreds of sites, and finds the microdata of others. It uses no network."""
    logging.root.addHandler(handler := logging.NullHandler())  # or it would configure the caller's logging
    try:
        from recipe_scrapers import scrape_html, scraper_exists_for

        if described and not scraper_exists_for(address):
            return described
        scraper = scrape_html(text, address, supported_only=False)
        if not scraper_exists_for(address):
            return _with_steps(records_in(scraper.schema.data))
        parts = objects_in(scraper.schema.data.get("recipeInstructions"))
        labels = [x.get("name") for x in parts if "itemListElement" in x or x.get("text") != x.get("name")]
        steps = [step for step in scraper.instructions_list() if step not in labels]
        return _with_steps([{"title": scraper.title(), "ingredients": scraper.ingredients(), "steps": steps}])
    except Exception:  # a scraper fails in its own way when its site has changed
        return []
    finally:
        logging.root.removeHandler(handler)


def cooklang_record(text: str, name: object) -> Fields:
    import cooklang

    try:
        recipe = cooklang.parse(text)
    except cooklang.CooklangError as error:
        raise InputError(f"{name} is not valid Cooklang ({error}). Correct it.") from None
    listed = [{"name": x.name, "amount": x.quantity and x.quantity.text} for x in recipe.ingredients]
    return {"title": recipe.title, "ingredients": listed, "steps": recipe.method}


def mealmaster_records(text: str) -> Iterator[Fields]:
    """A recipe has a header and sections, each with ingredients in one or two columns, then paragraphs."""
    for recipe in re.split(r"(?m)^(?:MMMMM|-----).*Meal-Master.*", text)[1:]:
        body = re.sub(r"(?m)^ *(?:Title|Categories|Yield|Servings):.*|^(?:MMMMM|-{5,}) *$(?s:.*)", "", recipe)
        listed, steps = "", list[str]()
        for section in re.split(r"(?m)^(?:MMMMM|-----).*", body):
            table = re.findall(rf"(?:\s*\n|{_AMOUNT}.*)*+", section)[0]
            rows = re.findall(rf"(.{{41}}(?<=  )(?={_AMOUNT}\S)|.+)(.*)", table)
            for cell in [left for left, _ in rows] + [right for _, right in rows]:
                listed += f"\n{cell[:7]} {_UNITS.get(cell[8:10].strip(), cell[8:10])} {cell[11:]}"
            steps += filter(None, map(tidy, re.split(r"\n\s*\n", section[len(table) :])))
        lines = re.sub(r"\n +-", " ", listed).split("\n")  # a dash continues the line above
        yield {"title": re.findall(r"Title:(.*)", recipe)[:1], "ingredients": lines, "steps": steps}


def protocols_io_steps(steps: list[Fields], units: list[Fields] | None) -> list[str]:
    """Each step names the one before it, and holds either components or a text in HTML or Draft.js."""
    names: dict[Any, str] = {1: "µL", 10: "°C"} | {unit["id"]: unit["name"] for unit in units or ()}
    after, ordered = {step["previous_guid"] or None: step for step in steps}, list[Fields]()
    while step := after.pop(ordered[-1]["guid"] if ordered else None, None):
        ordered.append(step)
    texts = []
    for step in ordered if len(ordered) == len(steps) else steps:
        parts = [part["source"] for part in step.get("components") or () if part["type_id"] != 6]  # a heading
        text = step.get("step") or " ".join(_component(part or {}, names) for part in parts)
        texts.append(_component(json.loads(text), names) if text.startswith("{") else text)
    return [re.sub(r"\s+(?=[.,;](?:\s|$))", "", text) for text in texts]


def _component(data: Fields, units: dict[Any, str]) -> str:
    """A quantity, a time, a reagent, or a text of Draft.js in which blanks stand for such things."""
    words, unit = [], data.get("unit")
    for block in data.get("blocks", ()):
        letters = list(block["text"])
        for span in block.get("entityRanges", ()):
            if letters[span["offset"]].isspace():
                entity = data["entityMap"][str(span["key"])]
                letters[span["offset"]] = f" {_component(entity['data'], units)} "
        words.append("".join(letters))
    for kind in present(data, WORDS["protocols_io_quantities"]):
        words.append(f"{data[kind]} {unit if isinstance(unit, str) else units.get(unit, '')}")
        unit = data.get("temperatureUnit")
    if seconds := int(data.get("duration") or 0):
        words.append(f"{seconds} s" if seconds % 60 else f"{seconds // 60} min")
    return " ".join([*words, first_of(data, ("description", "name", "label", "title"))])
