//! `dpu tenant`: who may use a node.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use dpu_agent::service::{Prefix, Store, Tenant};
use dpu_cli::table::table;
use dpu_cli::{Common, console, usage};
use dpu_client_core::connection::variable;
use dpu_driver::{HostHalves, Quota};
use serde_json::json;

use super::quotas::{self, Changes};

pub const STATE_VARIABLE: &str = "DPU_STATE";
/// No node has more queue pairs or slots.
pub const MAX_QUOTA: u32 = 1 << 16;

/// Create, change, list and revoke an agent's tenants
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    state: State,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a tenant, and write its credentials to a file that only you can read
    Create(Creation),
    /// Change those limits of a tenant that are given. They bind its later connections
    Update(Update),
    /// Show the tenants, and what each may use
    List,
    /// Shut a tenant out for good. A running agent ends its connections and erases its data
    Revoke {
        /// The tenant's name
        name: String,
    },
}

#[derive(clap::Args)]
struct Creation {
    /// Letters, digits, `-`, `_` and `.`
    #[arg(value_parser = name)]
    name: String,
    /// Where the credentials go, which must be a new file [default: NAME.credentials]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    quotas: Changes<false>,
}

#[derive(clap::Args)]
struct Update {
    /// The tenant's name
    name: String,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    quotas: Changes<true>,
    /// Let it call every accelerator
    #[arg(long, conflicts_with = "accelerators")]
    all_accelerators: bool,
    /// Allow its clients only the address that they reach the agent from
    #[arg(long, conflicts_with = "address")]
    no_address: bool,
}

#[derive(clap::Args, Default, PartialEq)]
struct Limits {
    /// The accelerators that it may call [for a new tenant: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = accelerator)]
    accelerators: Option<Vec<String>>,
    /// The most connections that it may have at once [for a new tenant: 64]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_QUOTA.into()))]
    connections: Option<u32>,
    /// The most requests in flight, over all its connections [for a new tenant: 32 for each
    /// connection, and at least 2048]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_QUOTA.into()))]
    slots: Option<u32>,
    /// RDMA addresses that its clients may have, besides the one they reach the agent from
    #[arg(long, value_name = "NETWORK,...", value_delimiter = ',')]
    address: Option<Vec<Prefix>>,
}

// Where an agent keeps its key and its tenants.
#[derive(clap::Args)]
#[group(skip)]
pub struct State {
    /// The agent's folder, with its key and tenants [default: $DPU_STATE, or ~/.local/state/dpu-direct]
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl State {
    pub fn is_named(&self) -> bool {
        self.state.is_some()
    }

    pub fn open(&self, host_halves: &HostHalves) -> Result<Store> {
        Ok(Store::open(&self.folder()?, host_halves.quotas())?)
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let variable = |name| variable(name).map(PathBuf::from);
        let home = variable("XDG_STATE_HOME").or(env::home_dir().map(|it| it.join(".local/state")));
        let named = self.state.clone().or(variable(STATE_VARIABLE));
        let folder = named.or(home.map(|home| home.join("dpu-direct")));
        folder.context("there is no home folder, so give --state")
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    // Tenants belong to no one node, so a configuration that is broken must not delay a revocation.
    let host_halves = common.host_halves().unwrap_or_else(|cause| {
        console::note(format!("only the built-in accelerators' quotas are known: {cause:#}"));
        dpu_builtin::host_halves()
    });
    let (store, quotas) = (arguments.state.open(&host_halves)?, host_halves.quotas());
    let (json, text) = match &arguments.action {
        Action::Create(creation) => {
            let name = &creation.name;
            let path = creation.out.clone().unwrap_or(format!("{name}.credentials").into());
            let place = path.display().to_string();
            if place == "-" {
                return Err(usage("credentials go only to a file, which can be kept private"));
            }
            ensure!(path.symlink_metadata().is_err(), "{place} exists, and is never overwritten");
            let mut tenant = creation.tenant();
            creation.quotas.resolve(&quotas)?(&mut tenant.limits);
            let tenant = store.create(tenant, &path)?;
            creation.limits.review(&tenant, common);
            let text = format!("Created {name}. Its credentials are in {place}, and nowhere else.");
            (json!({ "tenant": tenant, "credentials": place }), text)
        }
        Action::Update(update) => {
            if update.is_empty() {
                return Err(usage("give a limit to change; `dpu tenant update --help` lists them"));
            }
            let change = update.quotas.resolve(&quotas)?;
            let tenant = store.update(&update.name, |tenant| {
                update.apply(tenant);
                change(&mut tenant.limits);
            })?;
            update.limits.review(&tenant, common);
            let text =
                format!("Updated {}. The new limits bind its later connections.", tenant.name);
            (json!({ "tenant": tenant }), text)
        }
        Action::List => {
            store.complaints()?.into_iter().for_each(console::note);
            let tenants = store.tenants()?;
            (json!({ "tenants": tenants }), listing(&tenants, &quotas))
        }
        Action::Revoke { name } => {
            let tenant = store.revoke(name)?;
            (json!({ "tenant": tenant }), format!("Revoked {}.", tenant.name))
        }
    };
    if common.json { console::print(json) } else { console::print(text) }
}

impl Creation {
    fn tenant(&self) -> Tenant {
        let mut tenant = Tenant::new(&self.name);
        let needed = self.limits.connections.map_or(0, Tenant::slots_for);
        tenant.max_slots = needed.clamp(Tenant::DEFAULT_SLOTS, MAX_QUOTA);
        self.limits.apply(&mut tenant);
        tenant
    }
}

impl Update {
    fn is_empty(&self) -> bool {
        let lifts = self.all_accelerators || self.no_address;
        !lifts && self.quotas.is_empty() && self.limits == Limits::default()
    }

    fn apply(&self, tenant: &mut Tenant) {
        self.limits.apply(tenant);
        tenant.accelerators.take_if(|_| self.all_accelerators);
        tenant.addresses.retain(|_| !self.no_address);
    }
}

impl Limits {
    fn apply(&self, tenant: &mut Tenant) {
        tenant.accelerators = self.accelerators.clone().or(tenant.accelerators.take());
        tenant.max_connections = self.connections.unwrap_or(tenant.max_connections);
        tenant.max_slots = self.slots.unwrap_or(tenant.max_slots);
        tenant.addresses = self.address.as_ref().unwrap_or(&tenant.addresses).clone();
    }

    /// Says which of them give `tenant` less than they seem to. One folder may serve several nodes,
    /// and a client may ask for fewer credits, so none of that is an error.
    fn review(&self, tenant: &Tenant, common: &Common) {
        let Tenant { name, max_connections, max_slots, .. } = tenant;
        let served = max_slots.div_ceil(Tenant::slots_for(1));
        if self.connections.or(self.slots).is_some() && served < *max_connections {
            console::note(format!(
                "with the library's default credits, the {max_slots} slots of {name} are enough \
                 for {served} of its {max_connections} connections"
            ));
        }
        if self.accelerators.is_some() {
            let which = common.config.as_ref().map_or("the default node", |_| "the node");
            let note = match common.node() {
                Ok(node) => tenant.absent_accelerators(which, node.accelerator_names()),
                Err(error) => Some(format!("cannot check the accelerators' names: {error:#}")),
            };
            note.into_iter().for_each(console::note);
        }
    }
}

fn listing(tenants: &[Tenant], quotas: &[Quota]) -> String {
    // A quota gets a column if it has been set, or has both a default and a flag of its own.
    let has_column = |quota: &&Quota| {
        let is_common = quota.default.is_some() && quotas::heading(quota) != quota.key;
        is_common || tenants.iter().any(|it| it.limits.contains_key(quota.key))
    };
    let (usual, rare): (Vec<_>, Vec<_>) =
        quotas.iter().filter(has_column).partition(|it| it.default.is_some());
    let mut heading = vec!["Tenant", "State", "Connections", "Slots"];
    heading.extend(usual.iter().map(quotas::heading));
    heading.extend(["Accelerators", "Addresses"]);
    heading.extend(rare.iter().map(quotas::heading));
    let rows = tenants.iter().map(|tenant| {
        let limit = |quota: &Quota| {
            quota.limit_in(&tenant.limits).map_or(String::new(), |it| it.to_string())
        };
        let state = if tenant.revoked { "revoked" } else { "active" };
        let mut row = vec![tenant.name.clone(), state.into()];
        row.extend([tenant.max_connections, tenant.max_slots].map(|it| it.to_string()));
        row.extend(usual.iter().map(limit));
        row.push(tenant.accelerators.as_ref().map_or("all".into(), |names| names.join(",")));
        row.push(Vec::from_iter(tenant.addresses.iter().map(Prefix::to_string)).join(","));
        row.extend(rare.iter().map(limit));
        row
    });
    table(heading, rows)
}

fn name(text: &str) -> Result<String, String> {
    Tenant::check_name(text).map(|()| text.into())
}

fn accelerator(text: &str) -> Result<String, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    match is_plain && (1..=32).contains(&name.len()) {
        true => Ok(name),
        false => Err("an accelerator's name is 1 to 32 letters, digits and `_`"),
    }
}
