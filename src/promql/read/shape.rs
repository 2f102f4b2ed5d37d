//! Has promql-parser decide how the terms nest.
//!
//! It sees a skeleton of the query: the real operators and parentheses, around placeholders. So
//! `-sum by (a) (x{b="c"}) / on (a) y` reaches it as `-f(v)/v`.

use std::sync::LazyLock;

use promql_parser::parser::value::ValueType;
use promql_parser::parser::{self, Expr, Function};

use crate::promql::error::{Fault, Result};
use crate::promql::syntax::{Head, Operator, Term, Tree};

/// Stands for every function, and takes any number of vectors.
const CALL: &str = "promgrid_call";

/// Terms in the order of the text, with the skeleton that they form.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub terms: Vec<Term<'a>>,
    skeleton: String,
}

impl<'a> Outline<'a> {
    /// Returns the term's index.
    pub fn push(&mut self, head: Head<'a>, offset: usize) -> usize {
        self.skeleton.extend(match &head {
            Head::Number { .. } | Head::Text(_) | Head::Selector(_) => ["v", " "],
            Head::Parentheses => ["(", ""],
            Head::Call { .. } => [CALL, "("],
            // The parser drops a plus from its tree.
            Head::Sign { .. } => ["-", ""],
            Head::Binary(binary) => match binary.operator {
                // It does not know the trim operators, which bind as comparisons do.
                Operator::Values(op) if op.is_trim() => [" >", " "],
                operator => [operator.symbol(), " "],
            },
        });
        self.terms.push(Term { offset, head, operands: 0, subquery: None });
        self.terms.len() - 1
    }

    /// Adds a comma or a closing parenthesis.
    pub fn punctuate(&mut self, mark: char) {
        self.skeleton.push(mark);
    }

    pub fn into_tree(self) -> Result<Tree<'a>> {
        enum Task<'e, 'a> {
            Enter(&'e Expr),
            /// Takes the operator that stands before this right side.
            EnterRight(&'e Expr),
            Emit(Term<'a>),
        }
        if self.terms.len() == 1 {
            return Ok(Tree(self.terms));
        }
        let root = parse(&self.skeleton).map_err(|message| Fault::at(0, message))?;
        let mut postfix = Vec::with_capacity(self.terms.len());
        let (mut terms, mut tasks) = (self.terms.into_iter(), vec![Task::Enter(&root)]);
        while let Some(task) = tasks.pop() {
            let (operands, earlier) = match task {
                Task::Emit(term) => {
                    postfix.push(term);
                    continue;
                }
                Task::Enter(Expr::Binary(binary)) => {
                    tasks.extend([Task::EnterRight(&binary.rhs), Task::Enter(&binary.lhs)]);
                    continue;
                }
                Task::EnterRight(right) => (vec![right], 1),
                Task::Enter(Expr::Unary(unary)) => (vec![&*unary.expr], 0),
                Task::Enter(Expr::Paren(paren)) => (vec![&*paren.expr], 0),
                Task::Enter(Expr::Call(call)) => {
                    (call.args.args.iter().map(|arg| &**arg).collect(), 0)
                }
                Task::Enter(_) => (Vec::new(), 0),
            };
            let term = terms.next().expect("the skeleton has one node for each term");
            tasks.push(Task::Emit(Term { operands: earlier + operands.len(), ..term }));
            tasks.extend(operands.into_iter().rev().map(Task::Enter));
        }
        Ok(Tree(postfix))
    }
}

fn parse(skeleton: &str) -> std::result::Result<Expr, String> {
    static REGISTERED: LazyLock<std::result::Result<(), String>> = LazyLock::new(|| {
        let call = Function::new(CALL, vec![ValueType::Vector], -1, ValueType::Vector, false);
        parser::register_extra_functions(vec![call])
    });
    REGISTERED.clone()?;
    parser::parse(skeleton)
}
