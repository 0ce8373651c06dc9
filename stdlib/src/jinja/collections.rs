//! Ansible's filters and tests for lists, maps and choices.

use indexmap::IndexMap;
use kflow_lang::Value;
use minijinja::value::{Kwargs, Rest, ValueKind};
use minijinja::{Environment, Error, State};

use super::values::{from_kflow, require_defined, to_kflow};
use super::{Data, invalid};

type Items = Result<Vec<Data>, Error>;

pub fn install(environment: &mut Environment) {
    environment.add_filter("bool", to_bool);
    environment.add_filter("ternary", |value: Data, yes: Data, no: Data, none: Option<Data>| {
        require_defined(&value)?;
        Ok::<_, Error>(none.filter(|_| value.is_none()).unwrap_or(if value.is_true() { yes } else { no }))
    });
    environment.add_filter("mandatory", |value: Data, message: Option<String>| match value.is_undefined() {
        true => Err(invalid(message.unwrap_or_else(|| "a mandatory variable is not defined".into()))),
        false => Ok(value),
    });
    environment.add_filter("combine", combine);
    environment.add_filter("dict2items", dict_to_items);
    environment.add_filter("items2dict", items_to_dict);
    environment.add_filter("flatten", |list: Data, levels: Option<usize>, options: Kwargs| -> Items {
        let levels = levels.or(options.get("levels")?).unwrap_or(usize::MAX);
        options.assert_all_used()?;
        require_defined(&list)?;
        flatten(&list, levels)
    });
    environment.add_filter("extract", |key: Data, container: Data, more: Option<Data>| {
        let more = more.map(|more| if more.kind() == ValueKind::Seq { items(&more) } else { Ok(vec![more]) });
        more.transpose()?.iter().flatten().try_fold(container.get_item(&key)?, |value, key| value.get_item(key))
    });
    environment.add_filter("union", |a: Data, b: Data| -> Items { Ok(distinct([items(&a)?, items(&b)?].concat())) });
    environment.add_filter("intersect", |a: Data, b: Data| sift(&a, &b, true));
    environment.add_filter("difference", |a: Data, b: Data| sift(&a, &b, false));
    environment.add_filter("symmetric_difference", |a: Data, b: Data| -> Items {
        Ok([sift(&a, &b, false)?, sift(&b, &a, false)?].concat())
    });
    environment.add_filter(
        "int",
        |state: &State, value: Data, default: Option<Data>, base: Option<u32>, options: Kwargs| {
            let default = default.or(options.get("default")?).unwrap_or_else(|| 0.into());
            let value = value.as_str().map(|text| text.trim().into()).unwrap_or(value);
            minijinja::filters::int(state, &value, Some(default), base, options)
        },
    );
    environment.add_test("contains", |list: Data, item: Data| Ok::<_, Error>(items(&list)?.contains(&item)));
    environment.add_test("subset", |a: Data, b: Data| sift(&a, &b, false).map(|extra| extra.is_empty()));
    environment.add_test("superset", |a: Data, b: Data| sift(&b, &a, false).map(|extra| extra.is_empty()));
    environment.add_test("truthy", |value: Data| require_defined(&value).map(|()| value.is_true()));
    environment.add_test("falsy", |value: Data| require_defined(&value).map(|()| !value.is_true()));
}

fn to_bool(value: Data) -> Result<bool, Error> {
    require_defined(&value)?;
    Ok(["yes", "on", "1", "true"].contains(&value.to_string().to_lowercase().as_str()))
}

fn items(list: &Data) -> Items {
    require_defined(list)?;
    Ok(list.try_iter()?.collect())
}

fn distinct(items: Vec<Data>) -> Vec<Data> {
    indexmap::IndexSet::<Data>::from_iter(items).into_iter().collect()
}

fn sift(a: &Data, b: &Data, shared: bool) -> Items {
    let others = indexmap::IndexSet::<Data>::from_iter(items(b)?);
    Ok(distinct(items(a)?).into_iter().filter(|item| others.contains(item) == shared).collect())
}

fn flatten(list: &Data, levels: usize) -> Items {
    let mut flat = Vec::new();
    for item in list.try_iter()?.filter(|item| !item.is_none()) {
        match item.kind() {
            ValueKind::Seq | ValueKind::Iterable if levels > 0 => flat.extend(flatten(&item, levels - 1)?),
            _ => flat.push(item),
        }
    }
    Ok(flat)
}

fn combine(maps: Rest<Data>, options: Kwargs) -> Result<Data, Error> {
    let recursive = options.get::<Option<bool>>("recursive")?.unwrap_or(false);
    options.assert_all_used()?;
    let mut combined = IndexMap::new();
    for map in flatten(&maps.0.into(), 1)? {
        match to_kflow(&map)? {
            Value::Map(entries) => merge(&mut combined, entries, recursive),
            other => return Err(invalid(format!("`combine` takes maps, not {}", other.type_name()))),
        }
    }
    Ok(from_kflow(&combined.into()))
}

fn merge(base: &mut IndexMap<String, Value>, other: IndexMap<String, Value>, recursive: bool) {
    for (key, value) in other {
        match (base.get_mut(&key), value) {
            (Some(Value::Map(inner)), Value::Map(more)) if recursive => merge(inner, more, true),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn field_names(options: &Kwargs) -> Result<[&str; 2], Error> {
    let (key, value) = (options.get::<Option<&str>>("key_name")?, options.get::<Option<&str>>("value_name")?);
    options.assert_all_used().map(|()| [key.unwrap_or("key"), value.unwrap_or("value")])
}

fn dict_to_items(map: Data, options: Kwargs) -> Items {
    let [key_name, value_name] = field_names(&options)?;
    if map.kind() != ValueKind::Map {
        return Err(invalid(format!("`dict2items` takes a map, not {}", map.kind())));
    }
    map.try_iter()?
        .map(|key| Ok(Data::from_pairs([(key_name, key.clone()), (value_name, map.get_item(&key)?)])))
        .collect()
}

fn items_to_dict(list: Data, options: Kwargs) -> Result<Data, Error> {
    let [key_name, value_name] = field_names(&options)?;
    let field = |item: &Data, name| item.get_attr(name).and_then(|value| require_defined(&value).map(|()| value));
    let pairs = items(&list)?.into_iter().map(|item| Ok((field(&item, key_name)?, field(&item, value_name)?)));
    Ok(Data::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?))
}
