"""The report in headless Chromium."""

import os
import shutil

import pytest
from selenium import webdriver

from tests.evaluation.helpers import build_results, render_results
from tests.utils.audio import generate_sine_wave
from voxrepro.data.audio import write_audio
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.evaluation.report.recordings import Recordings

MARKUP = "\"'></script><img src=x onerror=document.title='injected'>"
BROWSER_FLAGS = """
--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
--disable-sync --disable-dev-shm-usage --mute-audio --autoplay-policy=no-user-gesture-required
"""
PLAY_FIRST_RECORDING = """
const [done] = arguments;
const audio = document.querySelector("audio");
audio.onloadedmetadata = () => setTimeout(() => done([audio.duration, audio.currentTime]));
audio.onerror = () => done(audio.error.message);
audio.preload = "metadata";
audio.load();
"""


@pytest.fixture(name="browser")
def start_browser(tmp_path, monkeypatch):
    browser_path = shutil.which("chromium")
    driver_path = shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("chromium and chromedriver are not on PATH")
    for variable in ("SE_OFFLINE", "SE_AVOID_STATS"):  # for Selenium Manager, which explicit paths also bypass
        monkeypatch.setenv(variable, "true")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    for flag in (*BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as browser:
        yield browser


def list_shown_ids(browser):
    script = (
        "return [...document.querySelectorAll('.entry small')].filter(e => e.checkVisibility()).map(e => e.innerText)"
    )
    return [text.split(" · ")[1] for text in browser.execute_script(script)]


def test_errors_are_paged_filtered_and_played_and_user_text_stays_text(tmp_path, browser):
    write_audio(tmp_path / "café #1.wav", generate_sine_wave(300, 2))
    pairs = [
        (Utterance(f"u{index}", "café #1.wav", 0.5, 1.5, text=f"Say {index}", intent="order"), Semantics(prediction))
        for index, prediction in enumerate(["pay"] * 118 + ["pay_later", "order"])
    ]
    entities = (Entity(MARKUP, MARKUP),)
    utterance = Utterance(
        MARKUP, MARKUP, speaker=MARKUP, text=MARKUP, subsets=(MARKUP,), intent=MARKUP, entities=entities
    )
    pairs.append((utterance, Semantics("pay")))
    results = build_results(pairs, confidences={pair[0].id: index / 200 for index, pair in enumerate(pairs[::-1])})
    report_path = tmp_path / "results" / "report.html"
    report_path.parent.mkdir()
    page = render_results(results, recordings=Recordings(tmp_path, report_path.parent), settings={"model": MARKUP})
    report_path.write_text(page, encoding="utf-8")
    browser.get(report_path.as_uri())

    def send_click(selector):
        browser.find_element("css selector", selector).click()

    assert list_shown_ids(browser) == [f"u{index}" for index in range(50)]
    assert browser.execute_async_script(PLAY_FIRST_RECORDING) == [2, 0.5]
    send_click(".more")
    assert len(list_shown_ids(browser)) == 120
    send_click(".reverse")
    assert list_shown_ids(browser)[:2] == [MARKUP, "u118"]
    browser.find_element("css selector", "#errors input").send_keys("SAY 117")
    assert list_shown_ids(browser) == ["u117"]
    send_click(".matrix a[title='order → pay']")
    assert browser.find_element("css selector", "#errors output").text == "118 of 120"
    assert browser.title == "coffee on orders"
    assert browser.execute_script("return [document.images.length, document.scripts.length]") == [0, 1]
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
