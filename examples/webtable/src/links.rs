//! The links of a page: one for each other page that it refers to, however often it does.

use std::collections::BTreeMap;
use std::convert::Infallible;

use ebla::limits::ROW_KEY_BYTES_MAX;
use html5gum::emitters::callback::{Callback, CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use url::Url;

use crate::key::{is_web, row_key};

/// The row key of each target, with the text of the first link to it that has any.
pub(crate) fn extract(page: &Url, html: &[u8]) -> BTreeMap<String, String> {
    let mut hrefs = Hrefs::default();
    let mut emitter = CallbackEmitter::new(&mut hrefs);
    // Without this, the text of a script would be read as markup.
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();

    let mut links = BTreeMap::<String, String>::new();
    for (href, text) in hrefs.found {
        let Some(target) = page.join(&href).ok().filter(is_web) else { continue };
        let kept = links.entry(row_key(&target)).or_default();
        if kept.is_empty() {
            *kept = String::from_utf8_lossy(&text).split_whitespace().collect::<Vec<_>>().join(" ");
        }
    }
    links.remove(&row_key(page));
    links.retain(|target, _| target.len() <= ROW_KEY_BYTES_MAX);
    links
}

/// Collects the `href` and the text of each `<a>` element.
#[derive(Default)]
struct Hrefs {
    found: Vec<(String, Vec<u8>)>,
    in_start_tag: bool,
    in_href: bool,
    in_link: bool,
}

impl Callback<Infallible, ()> for &mut Hrefs {
    fn handle_event(&mut self, event: CallbackEvent<'_>, _: Span<()>) -> Option<Infallible> {
        match event {
            CallbackEvent::OpenStartTag { name } => {
                self.in_start_tag = name == b"a";
                self.in_link &= !self.in_start_tag;
            }
            CallbackEvent::AttributeName { name } => {
                self.in_href = self.in_start_tag && name == b"href";
            }
            CallbackEvent::AttributeValue { value } if self.in_href && !value.starts_with(b"#") => {
                self.found.push((String::from_utf8_lossy(value).into(), Vec::new()));
                self.in_link = true;
            }
            CallbackEvent::CloseStartTag { .. } => self.in_start_tag = false,
            CallbackEvent::String { value } if self.in_link => {
                self.found.last_mut()?.1.extend_from_slice(value);
            }
            CallbackEvent::EndTag { name: b"a" } => self.in_link = false,
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_other_page_is_linked_once() {
        let html = br##"<link href="style.css"><script>"<a href='no.html'>"</script>
            <A class=x HREF="../b.html#top"><img src=logo.png></A> between
            <a href='/b.html'>B <b>&amp;
              more</b></a> <a href="/b.html">again</a>
            <a href="#here">here</a> <a href="a.html">itself</a> <a href="mailto:x@y.z">mail</a>
            <a href="//example.org/?a=1&amp;b=2">unclosed<a name=end>end"##;
        let links = extract(&"http://example.com/dir/a.html".parse().unwrap(), html);
        let expected = [("com.example/b.html", "B & more"), ("org.example/?a=1&b=2", "unclosed")];
        assert_eq!(links, expected.map(|(target, text)| (target.into(), text.into())).into());
    }
}
