//! Takes a description through Verilator to a core.

use std::collections::HashSet;
use std::path::Path;

use crate::description::has_extension;
use crate::error::listed;
use crate::file::normal;
use crate::gather::definitions;
use crate::memories::Load;
use crate::outline::{Bus, Outline, Unit};
use crate::parameters::{Kind, misfit};
use crate::primitives::Unmodelled;
use crate::select::select;
use crate::source::lay_out;
use crate::verilator::findings::{Finding, findings};
use crate::verilator::tree::{Node, Tree};
use crate::verilator::{Answer, MIXED_ASSIGNMENTS, Verilator};
use crate::wrapper::{INSIDE, bus_name};
use crate::{
    Description, Direction, Error, File, Pin, Place, Port, Result, Role, Source, Value, ports,
    primitives, vhdl,
};

/// The module around a core while Verilator examines it.
const PROBE: &str = "hdl_gen_probe";
const FLAGS: [&str; 7] =
    ["--top-module", PROBE, MIXED_ASSIGNMENTS, "--no-timing", "-Wno-fatal", "--error-limit", "500"];
/// Early releases take a loop of non-blocking assignments to an array only if they unroll it.
const UNROLL: [&str; 4] = ["--unroll-count", "16384", "--unroll-stmts", "1000000"];
const MAX_ERRORS: usize = 5;
/// Of each kind. Generated code has hundreds of truncations.
const MAX_WARNINGS: usize = 3;

/// An outside module that Verilator has elaborated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Core {
    pub name: String,
    pub place: Place,
    /// In the order of compilation, and in their places.
    pub sources: Vec<Source>,
    pub ports: Vec<Port>,
    /// The parameters that can be given, those of its interfaces too.
    pub parameter_names: Vec<String>,
    pub warnings: Vec<String>,
    /// Its ports can be looked at in spite of this, but it cannot be wrapped.
    pub(crate) memory_fault: Option<Error>,
    /// Its name in Verilog, which differs for VHDL with generics.
    pub(crate) module: String,
    pub(crate) is_vhdl: bool,
    pub(crate) imports: Vec<String>,
    pub(crate) buses: Vec<Bus>,
    pub(crate) parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    /// That of an interface's is `PORT.NAME`.
    pub name: String,
    pub value: Value,
    kind: Kind,
    place: Place,
}

impl Description {
    /// Reads the files, and elaborates the top.
    pub fn read(&self) -> Result<Core> {
        self.read_with(&crate::verilator::default_program())
    }

    /// The same, with the given Verilator program.
    pub fn read_with(&self, program: &Path) -> Result<Core> {
        self.check_names()?;
        let verilator = Verilator::at(program)?;
        let mut reader = Reader::new(self, &verilator)?;
        reader.read().map_err(|error| match (reader.refusals.first(), Verilator::recent()) {
            (Some(_), _) if !verilator.is_old() => error,
            (Some(_), Some(recent)) if self.read_with(&recent.program).is_ok() => {
                error.and(format!(
                    "Verilator {} is too old for this core. {} takes it: set VERILATOR to {}",
                    verilator.release(),
                    recent.release(),
                    recent.program.display()
                ))
            }
            (Some(first), None) if first.may_be_verilators() => error.and(verilator.advice()),
            _ => error,
        })
    }

    /// The modules and entities with ports that no other such one uses. Those that seem to have
    /// a handshake displace the rest.
    pub fn tops(&self) -> Result<Vec<String>> {
        let verilator = Verilator::find()?;
        let reader = Reader::new(self, &verilator)?;
        let (sources, text) = reader.preprocess()?;
        let outline = Outline::new(&text, &sources);
        let mut all = vhdl::entities(&reader.vhdl);
        for unit in outline.units().iter().filter(|it| it.is_module() && it.has_ports()) {
            let words = unit.words[1..].iter().map(|word| word.text.to_ascii_lowercase());
            all.extend(
                (!sources[unit.source].is_model).then(|| (unit.name.into(), words.collect())),
            );
        }
        let is_used = |name: &str| {
            all.iter().any(|it| it.0 != name && it.1.contains(&name.to_ascii_lowercase()))
        };
        let mut tops = Vec::from_iter(all.iter().filter(|it| !is_used(&it.0)));
        let has_handshake = |words: &HashSet<String>| words.iter().any(|it| it.contains("ready"));
        if tops.iter().any(|it| has_handshake(&it.1)) {
            tops.retain(|it| has_handshake(&it.1));
        }
        Ok(tops.into_iter().map(|it| it.0.clone()).collect())
    }
}

/// A source as the user gave it.
#[derive(Clone)]
struct Item {
    source: Source,
    is_optional: bool,
    /// Whether it is read as Verilog, and not as SystemVerilog.
    is_verilog: bool,
    /// What was wrong with it as Verilog.
    as_verilog: Option<Finding>,
}

struct Reader<'a> {
    description: &'a Description,
    verilator: &'a Verilator,
    items: Vec<Item>,
    vhdl: Vec<File>,
    unmodelled: Unmodelled,
    flags: Vec<String>,
    core: Core,
    /// The errors of Verilator that ended the reading.
    refusals: Vec<Finding>,
}

impl Item {
    fn new(source: Source, is_optional: bool) -> Self {
        let is_verilog = has_extension(Path::new(&source.file.name), &["v"]);
        Self { source, is_optional, is_verilog, as_verilog: None }
    }
}

impl<'a> Reader<'a> {
    fn new(description: &'a Description, verilator: &'a Verilator) -> Result<Self> {
        let (mut items, mut vhdl) = (Vec::<Item>::new(), Vec::<File>::new());
        for entry in &description.entries {
            if entry.is_vhdl() {
                let file = vhdl::read(entry)?;
                vhdl.extend(vhdl.iter().all(|it| it.bytes != file.bytes).then_some(file));
                continue;
            }
            let source = description.gather(entry)?;
            match items.iter_mut().find(|it| it.source.file.bytes == source.file.bytes) {
                // A file that `models` names is one, though a pattern of `sources` matches it too.
                Some(item) => {
                    item.is_optional &= entry.is_optional;
                    item.source.is_model |= entry.is_model;
                }
                None => items.push(Item::new(source, entry.is_optional)),
            }
        }
        items.sort_by_key(|item| item.source.is_model);
        let (name, flags) = (description.top.clone(), description.verilator_flags.clone());
        let core = Core { module: name.clone(), name, ..Core::default() };
        let (unmodelled, refusals) = (Unmodelled::default(), Vec::new());
        Ok(Self { description, verilator, items, vhdl, unmodelled, flags, core, refusals })
    }

    fn read(&mut self) -> Result<Core> {
        self.choose_sources()?;
        self.read_header()?;
        let tree = self.until_taken(
            |reader, files| {
                reader.verilator.elaborate(&[&FLAGS[..], &["-Wno-lint"]].concat(), files)
            },
            Self::probe_of_values,
        )?;
        let tree = Tree::new(&tree.output);
        self.read_tree(&tree)?;
        let lint = self.until_taken(
            |reader, files| {
                let flags = ["--lint-only", "--assert", "-Wwarn-UNDRIVEN"];
                reader.verilator.run(&[&FLAGS[..], &flags].concat(), files)
            },
            Self::probe_of_ports,
        )?;

        let mut sources = self.sources();
        let loads = Vec::from_iter(tree.all("readmem").filter_map(Load::new));
        let attached = self.description.attach_memories(&mut sources, &loads);
        self.core.memory_fault = attached.as_ref().err().cloned();
        let mut warnings = self.few(attached.unwrap_or_default());
        for (module, place) in &self.unmodelled.modules {
            let message = format!(
                "the primitive `{module}` has no model, so the core cannot be simulated: give one in `models`"
            );
            warnings.push(Error::at(place, message).to_string());
            sources.push(primitives::refusal(module, &warnings[warnings.len() - 1]));
        }
        warnings.extend(self.warnings(&lint));
        sources[0].attachments.extend(flags_file(&self.core.module, &self.flags));
        lay_out(&mut sources);
        Ok(Core { sources, warnings, ..self.core.clone() })
    }

    /// The items as tools are to read them, in their places.
    fn sources(&self) -> Vec<Source> {
        let mut macros = String::new();
        for item in self.items.iter().filter(|_| !self.description.defines.is_empty()) {
            macros.extend(definitions(&item.source.code()).into_iter().map(|it| it.1 + "\n"));
        }
        let enclosed = |item: &Item| match item.source.file.origin {
            Some(_) => self.description.enclose(&item.source, &macros, item.is_verilog),
            None => item.source.clone(),
        };
        let mut sources = Vec::from_iter(self.items.iter().map(enclosed));
        lay_out(&mut sources);
        sources
    }

    /// The sources, and Verilator's preprocessed text of them. Its errors can wait: the file at
    /// fault may not be needed.
    fn preprocess(&self) -> Result<(Vec<Source>, String)> {
        let mut sources = self.sources();
        let mut files = lay_out(&mut sources);
        if files.is_empty() {
            return Ok((sources, String::new()));
        }
        files.extend(flags_file(PROBE, &self.flags));
        let answer = self.verilator.run(&["-E", "--error-limit", "10000"], &files)?;
        if answer.output.is_empty() && !answer.succeeded {
            return Err(self.error(&findings(&answer.messages), ""));
        }
        Ok((sources, answer.output))
    }

    /// Leaves the items that the top needs, in order, with converted VHDL and models of primitives.
    fn choose_sources(&mut self) -> Result<()> {
        let (sources, text) = self.preprocess()?;
        let (outline, top) = (Outline::new(&text, &sources), &self.description.top);
        let (units, entities) = (outline.units(), vhdl::entities(&self.vhdl));
        let is_defined = |name: &str| units.iter().any(|unit| unit.name == name);
        let is_entity = |name: &str| entities.iter().any(|it| it.0.eq_ignore_ascii_case(name));
        if !is_defined(top) && !self.vhdl.is_empty() {
            let (source, module, place) = self.description.convert(&self.vhdl, top, true)?;
            self.items = vec![Item::new(source, false)];
            self.core = Core { module, place, is_vhdl: true, ..self.core.clone() };
            return Ok(());
        }
        let is_optional = Vec::from_iter(self.items.iter().map(|item| item.is_optional));
        let chosen = select(top, &sources, &is_optional, &outline);
        if !units.iter().any(|unit| unit.name == top && unit.is_module()) {
            let paths = self.description.entries.iter().map(|it| it.path.display().to_string());
            let paths = Vec::from_iter(paths.take(MAX_ERRORS)).join(", ");
            let modules = listed(units.iter().filter(|it| it.is_module()).map(|it| it.name));
            let lead = if modules.is_empty() { "" } else { ", only " };
            return Err(Error::new(format!(
                "there is no module `{top}` in {paths}{lead}{modules}"
            )));
        }
        let mentions = outline.mentions(sources.len());
        let mut undefined = Vec::from_iter(chosen.iter().flat_map(|&it| &mentions[it]).copied());
        undefined.sort_unstable();
        undefined.dedup();
        let mut items = Vec::from_iter(chosen.iter().map(|&index| {
            let mut item = self.items[index].clone();
            let own = units.iter().filter(|unit| unit.source == index);
            item.source.modules = own.map(|unit| unit.name.to_owned()).collect();
            item
        }));
        for name in undefined {
            let source = match primitives::model(name) {
                None if is_entity(name) && !is_defined(name) => {
                    Some(self.description.convert(&self.vhdl, name, false)?.0)
                }
                model => model.filter(|_| !is_defined(name)),
            };
            items.extend(source.map(|source| Item::new(source, false)));
        }
        self.items = items;
        Ok(())
    }

    /// Finds the top's interfaces, and what each parameter's value means.
    fn read_header(&mut self) -> Result<()> {
        if self.core.is_vhdl {
            return Ok(());
        }
        let (sources, text) = self.preprocess()?;
        let outline = Outline::new(&text, &sources);
        let (units, name) = (outline.units(), &self.description.top);
        let unit = |name: &str| units.iter().find(|unit| unit.name == name);
        let top = unit(name).ok_or_else(|| Error::new(format!("there is no module `{name}`")))?;
        let files = lay_out(&mut sources.clone());
        let place = |(file, line): (&str, usize)| origin(&files, file, line).unwrap_or_default();
        let interfaces = units.iter().filter(|it| it.keyword == "interface").map(|it| it.name);
        self.core.place = place(top.words[0].at);
        (self.core.imports, self.core.buses) =
            (top.imports(), top.buses(&Vec::from_iter(interfaces)));
        if let Some(Bus { port, .. }) = self.core.buses.iter().find(|bus| bus.is_array) {
            let message = format!(
                "the port `{port}` of `{name}` is an array of interfaces, so it needs a wrapper"
            );
            return Err(Error::at(&self.core.place, message));
        }
        for (given, value) in &self.description.parameters {
            let refuse = |place: &Place, problem: &str| {
                Error::at(place, format!("the parameter `{given}` of `{name}` {problem}"))
            };
            let (owner, own): (Option<&Unit>, _) = match given.split_once('.') {
                Some((port, own)) => {
                    let bus = self.core.buses.iter().find(|bus| bus.port == port);
                    (bus.and_then(|bus| unit(&bus.interface)), own)
                }
                None => (Some(top), given.as_str()),
            };
            let declared = owner.and_then(|owner| Kind::of(own, owner, &outline.words));
            let (kind, word) = declared.ok_or_else(|| {
                Error::at(
                    &self.core.place,
                    format!("Parameter `{given}` of `{name}` is not declared"),
                )
            })?;
            let place = place(word.at);
            let is_file = |name: &str| self.description.find_memory(name, Some(&place.0)).is_some();
            let value = kind.take(value, is_file).map_err(|problem| refuse(&place, &problem))?;
            self.core.parameters.retain(|earlier| earlier.name != *given);
            self.core.parameters.push(Parameter { name: given.clone(), value, kind, place });
        }
        Ok(())
    }

    /// Has each number as a local parameter too, where nothing cuts it down.
    fn probe_of_values(&self) -> String {
        let numbers = self.core.parameters.iter().enumerate().filter(|(_, it)| {
            it.kind != Kind::Type && !it.value.to_string().trim_start().starts_with("'{")
        });
        let given =
            numbers.map(|(index, it)| format!("  localparam given_{index} = {};\n", it.value));
        self.core.module_around(PROBE, &[], &String::from_iter(given))
    }

    /// Brings every port out, so that Verilator drops no logic unseen.
    fn probe_of_ports(&self) -> String {
        let wholes = self.core.ports.iter().filter(|it| it.name == it.whole && it.width > 0);
        let plain = wholes.filter(|it| it.name.split('.').all(crate::error::is_identifier));
        let connections = plain.zip(0..).map(|(port, index)| {
            let is_input = port.direction == Direction::Input;
            let pin = if is_input { Pin::Input(port.width) } else { Pin::Output(port.width) };
            (port, format!("pin_{index}"), pin)
        });
        self.core.module_around(PROBE, &Vec::from_iter(connections), "")
    }

    /// Runs Verilator again and again, for as long as something can be done about its errors.
    fn until_taken(
        &mut self,
        run: impl Fn(&Self, &[File]) -> Result<Answer>,
        probe: impl Fn(&Self) -> String,
    ) -> Result<Answer> {
        loop {
            let (mut files, probe) = (lay_out(&mut self.sources()), probe(self));
            files.extend(self.unmodelled.stubs());
            files.push(File::generated(&format!("{PROBE}.sv"), &probe));
            files.extend(flags_file(PROBE, &self.flags));
            let answer = run(self, &files)?;
            let mut errors = findings(&answer.messages);
            errors.retain(|it| it.is_error);
            if answer.succeeded && errors.is_empty() {
                return Ok(answer);
            }
            if !self.remedy(&errors)? {
                let error = self.error(&errors, &probe);
                self.refusals = errors;
                return Err(error);
            }
        }
    }

    /// Does what can be done about `errors`, and says whether that was anything.
    fn remedy(&mut self, errors: &[Finding]) -> Result<bool> {
        let (sources, mut is_changed) = (self.sources(), false);
        for error in errors {
            let Some((name, line)) = &error.at else { continue };
            for (item, source) in self.items.iter_mut().zip(&sources) {
                let Some(file) = source.files().find(|file| file.name == *name) else { continue };
                let place = (file.origin.clone().unwrap_or_default(), *line);
                if let Some(header) = error.subject("Cannot find include file:") {
                    // A macro made its name.
                    let own = [item.source.file.clone()].into_iter();
                    let mut own = own.chain(item.source.attachments.clone());
                    let includer = own.find(|it| it.origin == file.origin).unwrap_or(file);
                    let description = self.description;
                    is_changed |= description.include(
                        &mut item.source,
                        &includer,
                        header,
                        &mut Vec::new(),
                    )?;
                } else if self.unmodelled.learn(error, place) {
                    is_changed = true;
                } else if error.code == "BLKLOOPINIT"
                    && !self.flags.iter().any(|it| it == UNROLL[0])
                {
                    self.flags.extend(UNROLL.map(String::from));
                    is_changed = true;
                } else if item.is_verilog && file.origin.is_some() && error.is_of_syntax() {
                    // Many `.v` files hold a little SystemVerilog.
                    (item.is_verilog, item.as_verilog, is_changed) =
                        (false, Some(error.clone()), true);
                }
            }
        }
        Ok(is_changed)
    }

    /// `errors`, in terms of the user's files and parameters.
    fn error(&self, errors: &[Finding], probe: &str) -> Error {
        let (sources, top) = (self.sources(), &self.core.name);
        let files = lay_out(&mut sources.clone());
        let worded = |error: &Finding| {
            let Some((name, line)) = &error.at else {
                return Error::new(format!("`{top}`: {}", error.message));
            };
            let hint = match error.subject("Cannot find file containing module:") {
                Some(_) => "; add it to `sources`, or to `models` if only a simulation needs it",
                None => "",
            };
            if let Some(place) = origin(&files, name, *line) {
                return Error::at(&place, format!("{}{hint}", error.message));
            }
            let text =
                probe.lines().nth(line.saturating_sub(1)).filter(|_| name.starts_with(PROBE));
            let is_at_fault = |(index, it): &(usize, &Parameter)| {
                let own = it.name.rsplit('.').next().unwrap_or_default();
                let marks = [format!(" given_{index} "), format!(".{own}({})", it.value)];
                text.is_some_and(|text| marks.iter().any(|mark| text.contains(mark)))
            };
            match self.core.parameters.iter().enumerate().find(is_at_fault) {
                Some((_, Parameter { name, value, kind, place })) => Error::at(
                    place,
                    format!(
                        "the parameter `{name}` of `{top}` is a {}, and cannot be `{value}`: {}",
                        if *kind == Kind::Type { "type" } else { "number" },
                        error.message
                    ),
                ),
                None => Error::at(&self.core.place, format!("`{top}`: {}", error.message)),
            }
        };
        // A file that is neither language is taken for the one in which more of it was read.
        let first = errors.first().and_then(|it| it.at.as_ref()).and_then(|(name, line)| {
            let place = origin(&files, name, *line)?;
            let item =
                self.items.iter().find(|it| it.source.file.origin.as_ref() == Some(&place.0))?;
            let earlier = item.as_verilog.as_ref().filter(|_| errors[0].is_of_syntax())?;
            let further = earlier.at.as_ref().map(|it| it.1).filter(|other| other > line)?;
            Some(Error::at(&(place.0, further), &*earlier.message))
        });
        let mut all = Vec::from_iter(errors.iter().take(MAX_ERRORS).map(worded));
        all.dedup_by(|a, b| a.place == b.place);
        let all = all.into_iter().reduce(Error::and);
        first.or(all).unwrap_or_else(|| Error::new(format!("Verilator refuses `{top}`")))
    }

    /// Takes the ports from the tree, and checks that the parameters lost nothing.
    fn read_tree(&mut self, tree: &Tree) -> Result<()> {
        let (top, files) = (self.core.name.clone(), lay_out(&mut self.sources()));
        let lost = || {
            Error::new(format!(
                "`{top}` is not in the tree of Verilator {}",
                self.verilator.release()
            ))
        };
        let probe = tree.all("module").find(|it| it.name() == PROBE).ok_or_else(lost)?;
        let module = probe.instance(INSIDE).ok_or_else(lost)?;
        let interface = |bus: &Bus| probe.instance(&bus_name(&bus.port));
        let place = |node: Node| {
            let place = node.at().and_then(|(name, line)| origin(&files, &name, line));
            place.unwrap_or_else(|| self.core.place.clone())
        };
        let ports = ports::ports(module, &self.core.buses, interface, place);

        let owners =
            self.core.buses.iter().filter_map(|it| Some((format!("{}.", it.port), interface(it)?)));
        let mut declared = Vec::new();
        for (lead, owner) in [(String::new(), module)].into_iter().chain(owners) {
            let own = owner.children("var").filter(|it| it.is_parameter());
            declared.extend(own.map(|it| (format!("{lead}{}", it.name()), it)));
        }
        for (index, Parameter { name, value, place, .. }) in self.core.parameters.iter().enumerate()
        {
            let fault = || {
                let given =
                    probe.children("var").find(|it| it.name() == format!("given_{index}"))?;
                let (_, parameter) = declared.iter().find(|it| it.0 == *name)?;
                misfit(value, &given.value()?.constant()?, &parameter.shape())
            };
            if let Some(fault) = fault() {
                return Err(Error::at(place, format!("{fault} the parameter `{name}` of `{top}`")));
            }
        }
        self.core.parameter_names = declared.into_iter().map(|it| it.0).collect();
        self.core.ports = ports;
        Ok(())
    }

    /// What the linter found in the user's own files.
    fn warnings(&self, lint: &Answer) -> Vec<String> {
        let mut sources = self.sources();
        sources.retain(|source| !source.is_model);
        let files = Vec::from_iter(sources.iter().flat_map(Source::files));
        // Nothing seems to drive the outputs of a stub, or the inputs that no modport names.
        let is_open = |it: &Port| it.direction == Direction::Either;
        let knows_drivers =
            self.unmodelled.modules.is_empty() && !self.core.ports.iter().any(is_open);
        let worded = |it: Finding| {
            let (name, line) = it.at.as_ref().filter(|_| knows_drivers || it.code != "UNDRIVEN")?;
            let message = it.message.replace(&format!("{PROBE}.{INSIDE}."), "");
            let warning =
                Error::at(&origin(&files, name, *line)?, format!("{message} ({})", it.code));
            Some((it.rank()?, warning.to_string()))
        };
        let found = findings(&lint.messages).into_iter().filter(|it| !self.unmodelled.explains(it));
        let mut found = Vec::from_iter(found.filter_map(worded));
        found.sort_by_key(|it| it.0);
        let mut seen = HashSet::new();
        found.retain(|it| seen.insert(it.1.clone()));
        let kinds = found.chunk_by(|a, b| a.0 == b.0);
        kinds.flat_map(|kind| self.few(kind.iter().map(|it| it.1.clone()).collect())).collect()
    }

    /// The first of `warnings`, which are of one kind.
    fn few(&self, mut warnings: Vec<String>) -> Vec<String> {
        if warnings.len() > MAX_WARNINGS + 1 {
            let more = warnings.len() - MAX_WARNINGS;
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("`{}` has {more} more of that kind", self.core.name));
        }
        warnings
    }
}

fn flags_file(module: &str, flags: &[String]) -> Option<File> {
    let file = File::generated(&format!("{module}.flags"), &flags.join("\n"));
    (!flags.is_empty()).then_some(File { role: Role::Flags, ..file })
}

/// The user's file whose copy is `name`, with `line`.
fn origin(files: &[File], name: &str, line: usize) -> Option<Place> {
    let name = normal(name);
    Some((files.iter().find(|file| file.name == name)?.origin.clone()?, line))
}
