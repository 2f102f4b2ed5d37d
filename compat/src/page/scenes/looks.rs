//! Markup in the data, themes, and a phone.

use anyhow::Result;

use super::{LINES, RATES, Stage, TABS_TO_THE_BOX};
use crate::page::NARROW;
use crate::page::browser::key::TAB;
use crate::page::data::HOSTILE;

pub fn markup(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    let named = format!("{{{HOSTILE:?}}}");
    let misspelt = format!("up{{job={HOSTILE:?}}}");
    let stays_text = |selector| {
        browser.expect_text(selector, "<script>owned=1</script><img src=x")?;
        browser.expect(
            "window.owned === undefined && !document.querySelector('main img, main script')",
        )
    };
    let cases: [(&[_], _); 10] = [
        (&[], ".examples"),
        (&[("q", "hostile")], ".legend"),
        (&[("q", &named), ("range", "15m")], ".legend"),
        (&[("q", &named), ("show", "plan")], ".stage"),
        (&[("q", "up"), ("accuracy", HOSTILE)], "[role=alert]"),
        (&[("q", "up"), ("range", HOSTILE)], "[role=alert]"),
        (&[("view", "cardinality"), ("within", "hostile"), ("split", "text")], "td"),
        (&[("view", "activity"), ("filter", "owned")], "td"),
        (&[("q", &misspelt)], ".notice"),
        (&[("view", "profile"), ("match", "hostile"), ("by", "text"), ("label", "text")], "td"),
    ];
    for (state, selector) in cases {
        stage.open(state)?;
        stays_text(selector)?;
    }
    stage.open(&[("q", "hostile"), ("range", "15m")])?;
    browser.click(".graph")?;
    stays_text(".tooltip")?;
    stage.look("markup")?;
    stage.open(&[])?;
    browser.click("textarea")?;
    browser.press("hostile{text=")?;
    stays_text("[role=option]")
}

pub fn themes(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128";
    let to_theme = TAB.repeat(TABS_TO_THE_BOX - 1);
    stage.open(&[])?;
    browser.prefer("dark")?;
    browser.expect(is_dark)?;
    browser.prefer("light")?;
    browser.expect(&format!("!({is_dark})"))?;
    browser.press(&format!("{to_theme}d"))?;
    browser.expect(is_dark)?;
    stage.open(&[])?;
    browser.expect(is_dark)?;
    browser.press(&format!("{to_theme}s"))
}

/// Every scene that looks at a view also checks that it fits this width.
pub fn phone(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    browser.resize(NARROW.0, NARROW.1 + 200)?;
    stage.open(&[("q", &RATES.replace("job", "job, zone, instance"))])?;
    browser.expect_count(LINES, 60)?;
    browser.tap(".graph")?;
    browser.expect_text(".tooltip .pointed", "zone=")?;
    stage.picture("tap-phone", "light")?;
    browser.expect(
        "[...document.querySelectorAll('.tooltip, .tooltip .pointed code')].every(e =>
            e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right <= innerWidth)",
    )
}
