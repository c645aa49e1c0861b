//! Some settings take one of a few keywords as their value. The `keywords!` macro declares such a
//! setting once, and settings files, the command line and the help all use that declaration.

/// One value of a setting, with its spellings and its help text.
pub struct Word<T> {
    pub value: T,
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub help: &'static str,
}

/// An enum whose variants users write as keywords. Parsing ignores case.
pub trait Keyword: Copy + PartialEq + 'static {
    const WORDS: &'static [Word<Self>];

    fn word(self) -> &'static str {
        Self::WORDS
            .iter()
            .find(|word| word.value == self)
            .map_or("", |word| word.name)
    }

    fn from_word(text: &str) -> Option<Self> {
        let is_spelled = |word: &&Word<Self>| {
            word.aliases
                .iter()
                .chain([&word.name])
                .any(|name| name.eq_ignore_ascii_case(text))
        };
        Self::WORDS.iter().find(is_spelled).map(|word| word.value)
    }
}

/// Declares a keyword enum. Each variant is written as `Variant = "name" | "alias"`, and needs a
/// one-line doc comment, which becomes its help text.
macro_rules! keywords {
    ($(#[$attribute:meta])* pub enum $enum:ident {
        $(#[doc = $help:literal] $variant:ident = $name:literal $(| $alias:literal)*,)*
    }) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
        pub enum $enum {
            $(#[doc = $help] #[serde(rename = $name)] $variant,)*
        }

        impl $crate::core::keyword::Keyword for $enum {
            const WORDS: &'static [$crate::core::keyword::Word<Self>] = &[$($crate::core::keyword::Word {
                value: Self::$variant,
                name: $name,
                aliases: &[$($alias),*],
                help: $help,
            }),*];
        }

        impl<'de> serde::Deserialize<'de> for $enum {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                let text = String::deserialize(from)?;
                let unknown = || serde::de::Error::custom(concat!("expected one of:" $(, " ", $name)*));
                $crate::core::keyword::Keyword::from_word(&text).ok_or_else(unknown)
            }
        }
    };
}

/// Implements serde's traits for a type by using its `FromStr` and `Display` implementations.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(
                &self,
                to: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(
                from: D,
            ) -> std::result::Result<Self, D::Error> {
                String::deserialize(from)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use {keywords, serde_as_text};
