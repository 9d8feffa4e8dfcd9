"""Writes or updates a language's translation file, and compiles it.

    python3 scripts/run.py python scripts/translations.py de

Translate resources/i18n/thematica_de.ts in Qt Linguist, and run the command again.
"""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


def collect_texts() -> list[str]:
    """Whatever the plugin asks Qt to translate. Qt's own extractor cannot see declarations."""
    from qgis.core import QgsApplication
    from qgis.PyQt.QtCore import QCoreApplication, QTranslator

    from thematica.algorithms.adapters.translation import TRANSLATION_CONTEXT
    from thematica.gui import menu, sample_scene

    texts = dict.fromkeys([*menu.MENU_LABELS, *sample_scene.LAYER_NAMES])

    class Listener(QTranslator):
        def isEmpty(self) -> bool:
            return False

        def translate(self, context: str, text: str, *details: Any) -> None:
            if context == TRANSLATION_CONTEXT:
                texts[text] = None

    listener = Listener()
    QCoreApplication.installTranslator(listener)
    for algorithm in QgsApplication.processingRegistry().providerById("thematica").algorithms():
        instance = algorithm.create()
        instance.displayName(), instance.group(), instance.tags(), instance.shortHelpString()
    QCoreApplication.removeTranslator(listener)
    return list(texts)


def update_translation(path: Path, language: str) -> None:
    """Keep the translations of the texts that are still in use."""
    from thematica.algorithms.adapters.translation import TRANSLATION_CONTEXT

    messages = ElementTree.parse(path).iterfind(".//message") if path.exists() else ()
    earlier = {message.findtext("source"): message for message in messages}
    root = ElementTree.Element("TS", version="2.1", language=language)
    context = ElementTree.SubElement(root, "context")
    ElementTree.SubElement(context, "name").text = TRANSLATION_CONTEXT
    for text in collect_texts():
        message = ElementTree.Element("message")
        ElementTree.SubElement(message, "source").text = text
        ElementTree.SubElement(message, "translation", type="unfinished")
        context.append(earlier.get(text, message))
    ElementTree.indent(root)
    path.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    subprocess.run(["lrelease", str(path)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", help="a code such as de or pt_BR")
    language = parser.parse_args().language

    from qgis.core import QgsApplication

    from thematica.algorithms.adapters.translation import TRANSLATION_DIRECTORY
    from thematica.plugin import ThematicaProvider

    application = QgsApplication([], False)
    provider = ThematicaProvider()
    provider.register_provider()
    update_translation(TRANSLATION_DIRECTORY / f"thematica_{language}.ts", language)
    application.processingRegistry().removeProvider(provider)


if __name__ == "__main__":
    main()
