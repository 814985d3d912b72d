//! `dpu manifest`: signed digests of client libraries.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dpu_agent::service::SigningKey;
use dpu_cli::files::{Output, refuse_clashes};
use dpu_cli::{Common, console};
use dpu_protocol::session::manifest::{Attestation, Manifest, Signer};
use serde_json::{Value, json};

/// Sign client libraries, so that an agent can require them unchanged
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an Ed25519 signing key, and its public half as KEY.pub
    Keygen {
        /// A new file, which only you will be able to read
        key: PathBuf,
    },
    /// Approve a program or shared library that holds the client
    Sign {
        /// The signing key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// The program or library
        file: PathBuf,
        /// Where the manifest goes [default: FILE.manifest, where the client looks for it]
        #[arg(short, long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Check a file against its manifest, as an agent would
    Verify {
        /// The signing key's public half
        #[arg(long, value_name = "FILE")]
        signer: PathBuf,
        /// The program or library
        file: PathBuf,
        /// Its manifest [default: FILE.manifest]
        #[arg(long, value_name = "FILE")]
        manifest: Option<PathBuf>,
    },
}

pub fn run(Arguments { action }: &Arguments, common: &Common) -> Result<()> {
    let (json, text) = match action {
        Action::Keygen { key } => keygen(key)?,
        Action::Sign { key, file, out } => sign(key, file, &manifest_of(file, out))?,
        Action::Verify { signer, file, manifest } => {
            let library = Attestation::of(file, &manifest_of(file, manifest))?;
            library.verify(&[Signer::load(signer)?]).context(file.display().to_string())?;
            let text = format!("{} is as it was signed.", file.display());
            (json!({ "sha256": hex::encode(library.sha256) }), text)
        }
    };
    if common.json { console::print(json) } else { console::print(text) }
}

/// A client knows its file by its real name, not by a link to it.
fn manifest_of(file: &Path, named: &Option<PathBuf>) -> PathBuf {
    let real = file.canonicalize().ok().filter(|_| file.is_symlink());
    named.clone().unwrap_or(Manifest::path_for(real.as_deref().unwrap_or(file)))
}

fn keygen(private: &Path) -> Result<(Value, String)> {
    let public = private.with_added_extension("pub");
    // A run that was killed may have left a public half without its key.
    path::absolute(private)?.parent().into_iter().for_each(hdl_files::scratch::sweep);
    for path in [private, &public] {
        let is_new = path.symlink_metadata().is_err();
        ensure!(is_new, "{} exists, and is never overwritten", path.display());
    }
    let key = SigningKey::generate();
    key.save(private, &public)?;
    let [private, public] = [private, &public].map(|path| path.display().to_string());
    let text = format!("Keep {private} secret. An agent takes {public} after --require-manifest.");
    Ok((json!({ "key": private, "public_key": public, "signer": key.signer() }), text))
}

fn sign(key: &Path, file: &Path, out: &Path) -> Result<(Value, String)> {
    refuse_clashes(&[("--key", Some(key)), ("the file", Some(file))], &[("--out", Some(out))])?;
    let manifest = SigningKey::load(key)?.sign(file)?;
    let output = Output::create(out)?;
    ensure!(!output.is_direct(), "a manifest must be a regular file, and {} is not", out.display());
    output.write(manifest.to_json())?;
    // A signature gives nothing of its key away, and the file's users must be able to read it.
    let mut sources = hdl_files::inputs::all();
    sources.remove(key);
    output.finish(&sources)?.commit()?;
    let place = out.display().to_string();
    let text = format!("Signed {}. Its manifest is {place}.", file.display());
    Ok((json!({ "manifest": place, "sha256": hex::encode(manifest.sha256) }), text))
}
