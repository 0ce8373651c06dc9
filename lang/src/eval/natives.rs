//! The `kf_` functions through which printed code reaches variables, templates and outputs.

use rhai::{Array, Dynamic, Engine, ImmutableString, NativeCallContext as Call};

use super::access::{Found, length, result_member};
use super::code::Slot;
use super::context::{Context, Native, Trouble, fill, hole_text, serve};
use super::program::Site;
use crate::value::{CommandResult, HostName, Value};

fn values(items: Array) -> Result<Vec<Value>, String> {
    items.into_iter().map(Value::from_dynamic).collect()
}

fn slot(context: &Context, site: i64) -> &Slot {
    let Site::Slot(slot) = context.site(site) else { unreachable!("the printer numbered a slot") };
    slot
}

fn required(found: Found) -> Result<Dynamic, Trouble> {
    Ok(found?.into_owned().into_dynamic())
}

fn optional(found: Found) -> Result<Dynamic, Trouble> {
    Ok(found.map_or(Dynamic::UNIT, |value| value.into_owned().into_dynamic()))
}

pub fn register(engine: &mut Engine) {
    register_names(engine);
    register_members(engine);
    engine.register_fn("kf_hole", |value: Dynamic| -> Native<String> { Ok(hole_text(&Value::from_dynamic(value)?)?) });
    engine.register_fn("kf_fill", |call: Call, site: i64, holes: Array| {
        serve(&call, |context| {
            let Site::Form(form) = context.site(site) else { unreachable!("the printer numbered a form") };
            Ok(fill(form, values(holes)?).map_err(|(why, _)| why)?.into_dynamic())
        })
    });
    engine.register_fn("kf_conform", |call: Call, site: i64, value: Dynamic| {
        serve(&call, |context| {
            let Site::Field(field) = context.site(site) else { unreachable!("the printer numbered a field") };
            Ok(context.conform(field, Value::from_dynamic(value)?)?.into_dynamic())
        })
    });
    engine.register_fn("kf_truth", |call: Call, value: Dynamic| match value.as_bool() {
        Ok(holds) => Ok(holds),
        Err(_) => serve(&call, |context| context.truth(&Value::from_dynamic(value)?)),
    });
    engine.register_fn("kf_note", |call: Call, operand: Dynamic| {
        serve(&call, |context| {
            if let Ok(value) = Value::from_dynamic(operand.clone()) {
                context.state().operands.push((context.span_of(&call), value));
            }
            Ok(operand)
        })
    });
}

fn register_names(engine: &mut Engine) {
    engine.register_fn("kf_constant", |call: Call, site: i64| {
        serve(&call, |context| {
            let Site::Constant(value) = context.site(site) else { unreachable!("the printer numbered a constant") };
            Ok(value.clone().into_dynamic())
        })
    });
    engine.register_fn("kf_pick", |call: Call, site: i64, keys: Array| {
        serve(&call, |context| context.pick(slot(context, site), &values(keys)?, required))
    });
    engine.register_fn("kf_pick_optional", |call: Call, site: i64, keys: Array| {
        serve(&call, |context| context.pick(slot(context, site), &values(keys)?, optional))
    });
    engine.register_fn("kf_length", |call: Call, site: i64, keys: Array| {
        serve(&call, |context| context.pick(slot(context, site), &values(keys)?, |found| Ok(length(&*found?)?)))
    });
    engine.register_fn("kf_in_group", |call: Call, site: i64, member: Dynamic| {
        serve(&call, |context| {
            let Slot::Named(group) = slot(context, site) else { unreachable!("the printer numbered a group") };
            let fleet = &context.scene().fleet;
            fleet.named(group, context.expr.span)?;
            match Value::from_dynamic(member)? {
                Value::Host(host) => Ok(fleet.includes(group, &host)),
                other => Err(format!(
                    "`{group}` holds hosts, so it can't hold {}; for a name, use hosts[name]",
                    other.type_name()
                )
                .into()),
            }
        })
    });
    engine.register_fn("kf_output", |call: Call, site: i64, host: Array| {
        serve(&call, |context| {
            let Site::Output(read) = context.site(site) else { unreachable!("the printer numbered an output") };
            Ok(context.output(read, values(host)?.pop())?.into_dynamic())
        })
    });
}

fn register_members(engine: &mut Engine) {
    for (name, look) in [("kf_member", required as fn(Found) -> _), ("kf_member_optional", optional)] {
        engine.register_fn(name, move |call: Call, object: Dynamic, key: Dynamic| {
            serve(&call, |context| look(context.member(&Value::from_dynamic(object)?, &Value::from_dynamic(key)?)?))
        });
    }
    engine.register_indexer_get(|call: Call, host: &mut HostName, key: ImmutableString| {
        serve(&call, |context| required(context.member(&Value::Host(host.0.to_string()), &key.as_str().into())?))
    });
    engine.register_indexer_get(|result: &mut CommandResult, key: ImmutableString| -> Native {
        Ok(result_member(result, &key)?.into_dynamic())
    });
}
