//! Checks a template's names, and rewrites its tree to behave as it would on Go's typed values.
//!
//! `$x.a.b` becomes `(member (member $x "a") "b")`, with a method's arguments after the name, and
//! what an action prints passes through `show`.

use gotmpl::parse::{
    BranchNode, CommandNode, Expr, ListNode, Node, Parser, PipeNode, Pos, SmolStr,
};

use super::functions::{self, MEMBER, SHOW};
use super::{BOUND_FUNCTIONS, MAIN};

type Result<T = ()> = std::result::Result<T, String>;

/// Those that `gotmpl` brings and [`functions`] leaves as they are.
const BUILT_IN: [&str; 9] = ["and", "or", "not", "len", "slice", "call", "html", "js", "urlquery"];
/// Each is a level of recursion when the template runs.
const MAX_CHAINED_FIELDS: usize = 16;
/// No function has this name.
const MARK: &str = "endOfText";

pub struct Adapted {
    /// The text itself, and each template that it defines, by name.
    pub trees: Vec<(String, ListNode)>,
    /// Whether it calls one of [`BOUND_FUNCTIONS`].
    pub needs_binding: bool,
}

pub fn parse(name: &str, text: &str) -> Result<Adapted> {
    let parse = |text: &str| {
        let parsed = Parser::with_name(Some(name), text, "{{", "}}").and_then(Parser::parse);
        parsed.map_err(|cause| cause.to_string())
    };
    let (main, defined) = parse(text)?;
    // The parser takes the end of the text for any `end`, and a stray `end` for the end of the
    // text. Either way, an action after the text does not come out as the last of the top level.
    let (marked, _) = parse(&format!("{text} {{{{{MARK}}}}}"))?;
    if !marked.nodes.last().is_some_and(is_mark) {
        return Err(format!(
            "template: {name}: an `end` is missing, or an `end` or `else` is stray"
        ));
    }
    let defined = defined.into_iter().map(|define| (define.name.to_string(), define.body));
    let mut trees = Vec::from_iter(defined.chain([(MAIN.into(), main)]));
    let mut adapter = Adapter { name, variables: vec!["$".into()], needs_binding: false };
    trees.iter_mut().try_for_each(|(_, tree)| adapter.list(tree))?;
    Ok(Adapted { trees, needs_binding: adapter.needs_binding })
}

fn is_mark(node: &Node) -> bool {
    let Node::Action(action) = node else { return false };
    let first = action.pipe.commands.first().and_then(|command| command.args.first());
    matches!(first, Some(Expr::Identifier(_, name)) if name == MARK)
}

struct Adapter<'a> {
    name: &'a str,
    /// Those in scope.
    variables: Vec<SmolStr>,
    needs_binding: bool,
}

impl Adapter<'_> {
    fn list(&mut self, list: &mut ListNode) -> Result {
        let outer = self.variables.len();
        for node in &mut list.nodes {
            match node {
                Node::Action(action) => {
                    self.pipe(&mut action.pipe)?;
                    if action.pipe.decl.is_empty() {
                        action.pipe.commands.push(call(action.pos, SHOW, []));
                    }
                }
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.branch(branch)?;
                }
                Node::Template(call) => call.pipe.iter_mut().try_for_each(|it| self.pipe(it))?,
                Node::List(list) => self.list(list)?,
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
        self.variables.truncate(outer);
        Ok(())
    }

    fn branch(&mut self, branch: &mut BranchNode) -> Result {
        let outer = self.variables.len();
        self.pipe(&mut branch.pipe)?;
        self.list(&mut branch.body)?;
        branch.else_body.iter_mut().try_for_each(|body| self.list(body))?;
        self.variables.truncate(outer);
        Ok(())
    }

    fn pipe(&mut self, pipe: &mut PipeNode) -> Result {
        self.variables.extend(pipe.decl.iter().cloned());
        for command in &mut pipe.commands {
            let mut adapted = Vec::new();
            for (place, argument) in command.args.drain(..).enumerate() {
                match self.expression(argument)? {
                    // What follows a method, and what is piped into it, are its arguments.
                    Adaption::Member(member) if place == 0 => adapted = member.args,
                    other => adapted.push(other.into_expression()),
                }
            }
            command.args = adapted;
        }
        Ok(())
    }

    fn expression(&mut self, expression: Expr) -> Result<Adaption> {
        let pos = expression.pos();
        let refusal = |cause: String| format!("template: {}:{}: {cause}", self.name, pos.line);
        let (receiver, fields) = match expression {
            Expr::Field(_, fields) => (Expr::Dot(pos), fields),
            Expr::Variable(_, name, _) if !self.variables.contains(&name) => {
                return Err(refusal(format!("undefined variable {name:?}")));
            }
            Expr::Variable(_, name, fields) => (Expr::Variable(pos, name, Vec::new()), fields),
            Expr::Chain(_, inner, fields) => (self.expression(*inner)?.into_expression(), fields),
            Expr::Pipe(_, mut pipe) => {
                self.pipe(&mut pipe)?;
                (Expr::Pipe(pos, pipe), Vec::new())
            }
            Expr::Identifier(_, ref name) => {
                let is_bound = BOUND_FUNCTIONS.contains(&&**name);
                if !is_bound && !BUILT_IN.contains(&&**name) && !functions::exists(name) {
                    return Err(refusal(format!("function {name:?} not defined")));
                }
                self.needs_binding |= is_bound;
                (expression, Vec::new())
            }
            literal => (literal, Vec::new()),
        };
        if fields.len() > MAX_CHAINED_FIELDS {
            return Err(format!("template: over {MAX_CHAINED_FIELDS} fields in a row"));
        }
        Ok(fields.iter().fold(Adaption::Plain(receiver), |receiver, field| {
            let name = Expr::String(pos, field.as_str().into());
            Adaption::Member(call(pos, MEMBER, [receiver.into_expression(), name]))
        }))
    }
}

enum Adaption {
    Plain(Expr),
    /// A call that may yet be given more arguments.
    Member(CommandNode),
}

impl Adaption {
    fn into_expression(self) -> Expr {
        match self {
            Self::Plain(expression) => expression,
            Self::Member(command) => {
                let (pos, commands) = (command.pos, vec![command]);
                Expr::Pipe(pos, PipeNode { pos, decl: Vec::new(), commands, is_assign: false })
            }
        }
    }
}

fn call(pos: Pos, function: &str, arguments: impl IntoIterator<Item = Expr>) -> CommandNode {
    let function = Expr::Identifier(pos, function.into());
    CommandNode { pos, args: [function].into_iter().chain(arguments).collect() }
}
