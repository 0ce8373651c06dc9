//! Reads TOML, and edits it in place.

use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value as Toml};

use super::{Data, Table};

/// For an edit, `inf` and `nan` are text, and so stay as they are unless they are set.
pub fn read(text: &str, for_edit: bool) -> Result<Data, String> {
    from_toml(&Toml::InlineTable(document(text)?.into_table().into_inline_table()), for_edit)
}

/// Rewrites the entries of `text`, which holds `before`, that differ in `after`.
pub fn edit(text: &str, before: &Table, after: &Table) -> Result<String, String> {
    let mut document = document(text)?;
    // A file of comments alone keeps them at its top.
    let heading = if before.is_empty() && !text.trim().is_empty() {
        document.set_trailing("");
        format!("{}\n", text.trim_end())
    } else {
        String::new()
    };
    patch(document.as_table_mut(), false, before, after)?;
    let edited = format!("{heading}{document}");
    // To the parser, the comment that opens a file belongs to its first key, and goes with it.
    let opening = text.split_inclusive('\n').take_while(|line| line.trim().is_empty() || line.trim().starts_with('#'));
    let opening: String = opening.collect();
    Ok(if edited.contains(opening.trim()) { edited } else { opening + edited.trim_start_matches('\n') })
}

/// The error gives a position but not the line, which may hold a secret.
fn document(text: &str) -> Result<DocumentMut, String> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let Some(before) = error.span().and_then(|span| text.get(..span.start)) else { return error.message().into() };
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{} at line {} column {column}", error.message(), before.matches('\n').count() + 1)
    })
}

fn from_toml(value: &Toml, for_edit: bool) -> Result<Data, String> {
    Ok(match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) if number.value().is_finite() => (*number.value()).into(),
        Toml::Float(number) if for_edit => format!("the number {}", number.value()).into(),
        Toml::Float(_) => return Err(super::NOT_FINITE.into()),
        Toml::Boolean(flag) => (*flag.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(items) => {
            Data::Array(items.iter().map(|item| from_toml(item, for_edit)).collect::<Result<_, _>>()?)
        }
        Toml::InlineTable(table) => {
            let entries = table.iter().map(|(key, value)| Ok((key.to_owned(), from_toml(value, for_edit)?)));
            Data::Object(entries.collect::<Result<_, String>>()?)
        }
    })
}

fn patch(table: &mut dyn TableLike, inline: bool, before: &Table, after: &Table) -> Result<(), String> {
    for key in before.keys().filter(|key| !after.contains_key(*key)) {
        table.remove(key);
    }
    for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
        match (table.get_mut(key), before.get(key), new) {
            (Some(item), Some(Data::Object(old)), Data::Object(new)) => {
                let inline = item.is_inline_table();
                if let Some(inner) = item.as_table_like_mut() {
                    patch(inner, inline, old, new)?;
                    // With no keys and no header of its own, the table would vanish.
                    inner.set_dotted(inner.is_dotted() && !new.is_empty());
                }
                if let Some(inner) = item.as_table_mut().filter(|_| new.is_empty()) {
                    inner.set_implicit(false);
                }
            }
            (Some(Item::Value(value)), _, _) => {
                let decor = value.decor().clone();
                *value = to_value(new)?;
                *value.decor_mut() = decor;
            }
            _ => {
                table.remove(key);
                table.insert(key, if inline { Item::Value(to_value(new)?) } else { to_item(new)? });
            }
        }
    }
    Ok(())
}

/// Maps become `[sections]`, and lists of maps `[[sections]]`.
fn to_item(data: &Data) -> Result<Item, String> {
    Ok(match data {
        Data::Object(entries) => Item::Table(to_section(entries)?),
        Data::Array(items) if !items.is_empty() && items.iter().all(Data::is_object) => {
            Item::ArrayOfTables(items.iter().filter_map(Data::as_object).map(to_section).collect::<Result<_, _>>()?)
        }
        _ => Item::Value(to_value(data)?),
    })
}

fn to_section(entries: &Table) -> Result<toml_edit::Table, String> {
    let mut section = toml_edit::Table::new();
    section.set_implicit(!entries.is_empty());
    for (key, value) in entries {
        section.insert(key, to_item(value)?);
    }
    Ok(section)
}

fn to_value(data: &Data) -> Result<Toml, String> {
    Ok(match data {
        Data::Null => return Err("TOML has no null; leave the key out, or remove it with `unset:`".into()),
        Data::Bool(flag) => (*flag).into(),
        Data::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (_, Some(float)) if number.is_f64() => float.into(),
            _ => return Err(format!("{number} is too large for TOML; write it as a string")),
        },
        Data::String(text) => text.into(),
        Data::Array(items) => Toml::Array(items.iter().map(to_value).collect::<Result<_, _>>()?),
        Data::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| Ok((key.as_str(), to_value(value)?)));
            entries.collect::<Result<InlineTable, String>>()?.into()
        }
    })
}
