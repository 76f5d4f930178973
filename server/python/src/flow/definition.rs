//! The project's own functions and classes.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use ruff_python_ast::{Expr, ExprLambda, Parameters, Stmt, StmtClassDef, StmtFunctionDef};

use super::scope::Scope;
use super::{Kind, Run, Site, Trail, Value};
use crate::library;
use crate::summary::FunctionKind;
use crate::syntax::{self, last_part};

/// A `def` or a lambda, with the variables that it closes over.
pub struct Function<'a> {
    pub node: FunctionNode<'a>,
    /// Its name, or all of a lambda.
    pub site: Site<'a>,
    /// The outermost first.
    pub decorators: Vec<Value<'a>>,
    pub kind: FunctionKind,
    /// Where it was defined.
    pub trail: Trail<'a>,
    pub(super) class: Cell<Option<&'a Class<'a>>>,
    pub(super) scope: &'a Scope<'a>,
    pub(super) defined_at: u32,
    /// Its runs for any caller, by the `self` that each had. One that is under way is `None`.
    pub(super) runs: RefCell<Vec<(Option<Value<'a>>, Option<&'a Run<'a>>)>>,
}

#[derive(Clone, Copy)]
pub enum FunctionNode<'a> {
    Def(&'a StmtFunctionDef),
    Lambda(&'a ExprLambda),
}

pub struct Class<'a> {
    pub node: &'a StmtClassDef,
    /// Its name.
    pub site: Site<'a>,
    pub bases: Vec<Value<'a>>,
    pub decorators: Vec<Value<'a>>,
    /// The annotated names of its own body.
    pub fields: Vec<Field<'a>>,
    /// The functions of its own body, before their decorators.
    pub methods: Vec<&'a Function<'a>>,
    /// Its ancestors in the project, in the order in which members are looked up.
    pub(super) ancestors: Vec<&'a Class<'a>>,
    pub(super) scope: &'a Scope<'a>,
    pub(super) any_instance: Cell<Option<Value<'a>>>,
    pub(super) writers: OnceCell<Vec<(&'a str, &'a Function<'a>)>>,
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    /// The whole statement.
    pub site: Site<'a>,
    pub annotation: Value<'a>,
    pub annotation_site: Site<'a>,
    pub default: Option<Value<'a>>,
}

impl<'a> Function<'a> {
    pub fn def(&self) -> Option<&'a StmtFunctionDef> {
        if let FunctionNode::Def(def) = self.node { Some(def) } else { None }
    }

    pub fn name(&self) -> &'a str {
        self.def().map_or("<lambda>", |def| def.name.as_str())
    }

    pub fn parameters(&self) -> Option<&'a Parameters> {
        match self.node {
            FunctionNode::Def(def) => Some(&def.parameters),
            FunctionNode::Lambda(lambda) => lambda.parameters.as_deref(),
        }
    }

    /// The source of its `def`. A lambda has none.
    pub fn text(&self) -> &'a str {
        self.def().map_or("", |def| self.site.at(def).text())
    }

    pub fn is_async(&self) -> bool {
        self.def().is_some_and(|def| def.is_async)
    }

    /// Whether it yields, or holds the place of a function that does.
    pub fn is_generator(&self) -> bool {
        let Some(def) = self.def() else { return false };
        let returns = def.returns.as_deref().map_or("", |it| self.site.at(it).text());
        crate::summary::is_generator(def)
            || self.is_stub() && ["Iterator", "Generator"].iter().any(|it| returns.contains(it))
    }

    /// The class whose body defines it.
    pub fn class(&self) -> Option<&'a Class<'a>> {
        self.class.get()
    }

    /// Whether a decorator keeps its result, so that it runs once.
    pub fn is_cached(&self) -> bool {
        let decorators = self.def().into_iter().flat_map(|def| &def.decorator_list);
        let mut names = decorators.filter_map(|it| syntax::decorator_name(&it.expression));
        names.any(|name| ["cache", "singleton", "memo"].iter().any(|it| name.contains(it)))
    }

    /// Whether it only holds a place for a subclass or a protocol.
    pub fn is_stub(&self) -> bool {
        let is_filler = |stmt: &Stmt| match stmt {
            Stmt::Pass(_) | Stmt::Raise(_) => true,
            Stmt::Expr(it) => {
                matches!(*it.value, Expr::StringLiteral(_) | Expr::EllipsisLiteral(_))
            }
            _ => false,
        };
        self.def().is_some_and(|def| def.body.iter().all(is_filler))
    }
}

impl<'a> Class<'a> {
    pub fn name(&self) -> &'a str {
        self.node.name.as_str()
    }

    /// The class itself, then its ancestors in the project.
    pub fn lineage(&'a self) -> impl DoubleEndedIterator<Item = &'a Self> {
        std::iter::once(self).chain(self.ancestors.iter().copied())
    }

    /// The bases of its whole lineage that are not the project's.
    pub fn foreign_bases(&'a self) -> impl Iterator<Item = Value<'a>> {
        let bases = self.lineage().flat_map(|class| class.bases.iter().copied());
        bases.filter(|base| !matches!(base.kind(), Kind::Class(_)))
    }

    pub fn library_bases(&'a self) -> impl Iterator<Item = &'a Arc<library::Class>> {
        self.foreign_bases().filter_map(|base| match base.kind() {
            Kind::LibraryClass(class) => Some(class),
            _ => None,
        })
    }

    /// Whether it inherits from a library class, such as `langgraph.MessagesState`.
    pub fn is(&'a self, wanted: &str) -> bool {
        self.library_bases().any(|base| base.is(wanted))
    }

    /// Whether it inherits from a class that is not indexed, such as `TypedDict` or `BaseModel`.
    pub fn has_foreign_base(&'a self, name: &str) -> bool {
        self.foreign_bases().any(|base| base.external().map(last_part) == Some(name))
            || self.library_bases().any(|base| base.has_foreign_base(name))
    }

    /// Its fields with the inherited ones, those of the farthest ancestor first.
    pub fn all_fields(&'a self) -> impl DoubleEndedIterator<Item = &'a Field<'a>> {
        self.lineage().rev().flat_map(|class| &class.fields)
    }

    pub fn field(&'a self, name: &str) -> Option<&'a Field<'a>> {
        self.all_fields().rfind(|field| field.name == name)
    }

    /// What its body, or an ancestor's in the project, binds to a name.
    pub fn member(&'a self, name: &str) -> Option<Value<'a>> {
        self.lineage().find_map(|class| class.scope.value(name))
    }

    /// Its methods and the inherited ones, without those that are overridden or wrapped.
    pub(super) fn methods_in_force(&'a self) -> impl Iterator<Item = &'a Function<'a>> {
        self.lineage().flat_map(|class| class.methods.iter().copied()).filter(|method| {
            let member = self.member(method.name()).and_then(Value::function);
            member.is_some_and(|it| std::ptr::eq(it, *method))
        })
    }

    /// Whether a syntax error may have hidden some of its members.
    pub fn is_damaged(&'a self) -> bool {
        self.lineage().any(|class| class.site.file.is_damaged(class.node.range))
    }
}
