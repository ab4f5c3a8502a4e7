//! A compiled source as the cache keeps it: the driver's image, and what only the compiler could tell of its functions.
//!
//! The bytes are a line for each entry, a zero, and the image. A line is the required group size, the codes of the
//! parameters and the symbol, with semicolons between them, and a question mark for what isn't known.

use super::Slot;

#[derive(Debug, PartialEq)]
pub(crate) struct Binary {
    pub entries: Vec<Entry>,
    pub image: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// The function's name in the image, which has no zero byte or line break.
    pub symbol: String,
    pub parameters: Option<Vec<Slot>>,
    pub required_group_size: Option<[u32; 3]>,
}

impl Binary {
    pub(crate) fn encode(&self) -> Vec<u8> {
        fn list<T: ToString>(numbers: Option<impl IntoIterator<Item = T>>) -> String {
            numbers.map_or("?".into(), |numbers| numbers.into_iter().map(|number| number.to_string() + " ").collect())
        }
        let lines = self.entries.iter().map(|Entry { symbol, parameters, required_group_size }| {
            let codes = parameters.as_ref().map(|slots| slots.iter().map(|slot| slot.code()));
            format!("{};{};{symbol}\n", list(*required_group_size), list(codes))
        });
        [lines.collect::<String>().as_bytes(), &[0], &self.image].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        fn list<T>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
            text.split_whitespace().map(item).collect()
        }
        let entry = |line: &str| {
            let [size, codes, symbol] = line.splitn(3, ';').collect::<Vec<_>>().try_into().ok()?;
            Some(Entry {
                symbol: symbol.into(),
                parameters: list(codes, |code| Slot::from_code(code.parse().ok()?)),
                required_group_size: list(size, |side| side.parse().ok()).and_then(|sides| sides.try_into().ok()),
            })
        };
        let (lines, image) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
        let entries = str::from_utf8(lines).ok()?.lines().map(entry).collect::<Option<_>>()?;
        Some(Self { entries, image: image[1..].into() })
    }
}
