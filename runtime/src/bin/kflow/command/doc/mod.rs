//! `kflow doc`: the reference, made from the signatures that recipes are checked against.

mod article;
mod keywords;

use std::path::Path;

use kflow::lang::did_you_mean;
use kflow::lang::testing::{given_verbs, test_verbs};
use kflow::render::terminal::{Tone, indent};
use kflow::transport::SshOptions;
use kflow::{Kflow, Recipe};

use self::article::Article;
use self::keywords::keywords;
use crate::args::DocArgs;
use crate::context::Context;
use crate::output;
use crate::refusal::Refusal;
use crate::screen::table::{plain, table};

const CHAPTERS: [&str; 6] = ["actions", "statements", "functions", "tests", "std", "recipes"];

pub fn doc(context: &Context, args: &DocArgs) -> Result<u8, Refusal> {
    let library = Library(context.kflow(SshOptions::default()));
    let lines = match &args.topic {
        None => library.index(context),
        Some(topic) => {
            let articles = library.find(topic)?;
            match args.markdown {
                true => {
                    let origin =
                        format!("<!-- Made by `kflow doc --markdown {topic}`. Edit the source, not this page. -->");
                    [origin].into_iter().chain(articles.iter().flat_map(|article| article.markdown(1))).collect()
                }
                false => articles.iter().flat_map(|article| article.text(context.stdout)).skip(1).collect(),
            }
        }
    };
    output::print(output::joined(lines)).map(|()| 0)
}

/// The name by which a recipe knows the module that `use` brings in.
fn alias_of(module: &str) -> &str {
    module.rsplit('/').next().unwrap_or(module)
}

struct Library(Kflow);

impl Library {
    fn actions(&self) -> Vec<Article> {
        self.0.language().actions().map(Article::action).collect()
    }

    fn statements() -> Vec<Article> {
        kflow::lang::statements().iter().map(Article::action).collect()
    }

    fn functions(&self) -> Vec<Article> {
        let mut functions: Vec<Article> =
            self.0.language().functions().iter().map(|doc| Article::function("", doc)).collect();
        functions.sort_by(|one, other| one.name.cmp(&other.name));
        functions
    }

    /// Only the chosen ones are compiled.
    fn modules(&self, chosen: impl Fn(&str) -> bool) -> Result<Vec<Article>, Refusal> {
        let article = |(name, text): (&str, &str)| {
            let module = self.0.load_text(&format!("{name}.kf"), text)?;
            Ok(Article::file(&format!("std/{name}"), &module, &format!("{}.", alias_of(name))))
        };
        self.0.language().modules().filter(|(name, _)| chosen(name)).map(article).collect()
    }

    fn recipes(&self, chosen: impl Fn(&str) -> bool) -> Result<Vec<Article>, Refusal> {
        let article = |&(name, text): &(&str, &str)| {
            let recipe: Recipe = self.0.load_text(&format!("{name}.kf"), text)?;
            // A recipe's own tasks and functions are of no use to whoever runs it.
            Ok(Article { parts: Article::records(recipe.fields()), ..Article::file(name, &recipe, "") })
        };
        kflow_stdlib::recipes().iter().filter(|(name, _)| chosen(name)).map(article).collect()
    }

    /// Everything that goes by this name.
    fn find(&self, topic: &str) -> Result<Vec<Article>, Refusal> {
        let chapter = |title, doc, parts| Ok(vec![Article::chapter(title, doc, parts)]);
        match topic {
            "actions" => return chapter("Actions", "The lines of a step that change a host.", self.actions()),
            "statements" => {
                return chapter("Statements", "The lines that are not actions, and take options.", Self::statements());
            }
            "functions" => {
                return chapter("Functions", "Expressions can call these, and Rhai's own methods.", self.functions());
            }
            "tests" => {
                let lines = |verbs: &[kflow::Signature]| verbs.iter().map(Article::action).collect();
                let parts = vec![
                    Article::chapter(
                        "In a test",
                        "Beside these, it has `given`, `let`, `if` and `for`.",
                        lines(test_verbs()),
                    ),
                    Article::chapter(
                        "In a given",
                        "A fixture and an answer's block have the same lines.",
                        lines(given_verbs()),
                    ),
                ];
                return chapter("Tests", "The lines that `kflow test` runs.", parts);
            }
            "std" => {
                return chapter("The standard library", "`use std/NAME` brings in a module.", self.modules(|_| true)?);
            }
            "recipes" => {
                return chapter(
                    "Shipped recipes",
                    "`kflow new NAME` writes one with its vars file.",
                    self.recipes(|_| true)?,
                );
            }
            _ if topic.ends_with(".kf") => return Ok(vec![Article::file(topic, &self.0.load(Path::new(topic))?, "")]),
            _ => {}
        }
        let bare = topic.strip_prefix("std/").unwrap_or(topic);
        let (module, member) =
            bare.split_once('.').map_or((bare, String::new()), |(module, member)| (module, format!(".{member}")));
        let moved = |name: &str| self.0.language().moved_to(&format!("std/{name}")).map(String::from);
        if let Some(new) = moved(bare)
            .filter(|_| !member.is_empty())
            .or_else(|| Some(moved(module).filter(|_| topic != module)? + member.as_str()))
        {
            return self.find(&new);
        }
        let in_folder =
            |name: &str| member.is_empty() && name.strip_prefix(module).is_some_and(|rest| rest.starts_with('/'));
        let is_moved_to = |name: &str| moved(module).is_some_and(|new| new.strip_prefix("std/") == Some(name));
        let modules =
            self.modules(|name| name == module || alias_of(name) == module || in_folder(name) || is_moved_to(name))?;
        let bare = alias_of(bare);
        let members: Vec<Article> = modules.iter().flat_map(|module| module.parts.clone()).collect();
        let recipes = self.recipes(|name| name == topic)?;
        let mut known = [keywords(), self.actions(), Self::statements(), self.functions(), members, recipes].concat();
        let of_tests = test_verbs()
            .iter()
            .chain(given_verbs())
            .filter(|verb| !known.iter().any(|article| article.name == verb.name));
        known.extend(of_tests.map(Article::action).collect::<Vec<_>>());
        let found: Vec<Article> = known
            .extract_if(.., |article| article.name == topic || article.name.contains('.') && article.name == bare)
            .collect();
        let found: Vec<Article> =
            found.into_iter().chain(modules.into_iter().filter(|_| !bare.contains('.'))).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let names = known.iter().map(|article| article.name.as_str()).chain(self.0.language().module_names());
        let names = names.chain(kflow_stdlib::recipes().iter().map(|(name, _)| *name)).chain(CHAPTERS);
        let hint = did_you_mean(bare, names).unwrap_or_else(|| "`kflow doc` lists the topics".to_owned());
        Err(Refusal::new(format!("nothing is called `{topic}`; {hint}")))
    }

    fn index(&self, context: &Context) -> Vec<String> {
        let palette = context.stdout;
        let listed = |articles: Vec<Article>| {
            table(
                palette,
                &[],
                articles
                    .iter()
                    .map(|article| vec![(Tone::Note, article.name.clone()), plain(article.first_sentence())]),
            )
        };
        let mut names: Vec<String> = self.functions().into_iter().map(|function| function.name).collect();
        names.dedup();
        let functions = table(palette, &[], names.chunks(5).map(|row| row.iter().map(plain).collect()));
        let sections = [
            ("Keywords", listed(keywords())),
            ("Actions", listed(self.actions())),
            ("Statements", listed(Self::statements())),
            ("Functions", functions),
            (
                "Modules",
                listed(
                    self.0
                        .language()
                        .modules()
                        .map(|(name, text)| Article::blurb(&format!("std/{name}"), text))
                        .collect(),
                ),
            ),
            (
                "Shipped recipes",
                listed(kflow_stdlib::recipes().iter().map(|(name, text)| Article::blurb(name, text)).collect()),
            ),
        ];
        let mut lines = Vec::new();
        for (title, entries) in sections {
            lines
                .extend([palette.paint(Tone::Strong, title)].into_iter().chain(indent(entries)).chain([String::new()]));
        }
        lines.push("`kflow doc NAME` describes any of these, and `kflow doc FILE.kf` a recipe of your own.".to_owned());
        lines
    }
}
