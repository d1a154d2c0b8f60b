//! The command line: reads the arguments, runs a subcommand, and chooses the exit code.

mod backfill;
mod check;
mod diff;
mod explain;
mod output;
mod register;
mod serve;
mod signals;
mod status;
mod verify;
mod wiring;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::cli::config::{self, ServeArgs};
use crate::util::logging;
use crate::util::text::printable;
use output::print;

const EXAMPLE_CLUSTER: &str = include_str!("../../../config/example-cluster.yaml");
const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;
/// `check`, `verify` or `diff` could not make its check. As with diff(1), 1 means that the check was made
/// and failed.
const EXIT_NO_VERDICT: u8 = 2;

/// DNS for Kubernetes Services, in which self-registered EndpointSlices beat stale ones
#[derive(Parser)]
#[command(
    name = "slicedns",
    version,
    propagate_version = true,
    max_term_width = 100,
    after_help = "\
Examples:
  slicedns check --kubeconfig ~/.kube/config
  slicedns example > cluster.yaml && slicedns serve --from-file cluster.yaml
  slicedns serve --kubeconfig ~/.kube/config --service etcd-discovery"
)]
enum Command {
    /// Start here: say whether the controller is late, whether slicedns works, and what to do next
    #[command(after_help = "\
Exit codes:
  0  all is well
  1  the controller is late, or the installation has a problem
  2  the cluster could not be asked

Example:
  slicedns check --kubeconfig ~/.kube/config")]
    Check(check::CheckArgs),
    /// Answer DNS queries from a cluster or from files
    #[command(after_help = "\
Examples:
  Try it on the example:
    slicedns example > cluster.yaml && slicedns serve --from-file cluster.yaml
    dig @127.0.0.1 -p 1053 +short etcd-0.etcd-discovery.clusters-demo.svc.cluster.local
  Serve only etcd's names, from inside a cluster:
    slicedns serve --service etcd-discovery --listen [::]:1053 --admin-listen [::]:9153")]
    Serve(Box<ServeArgs>),
    /// Write this Pod's own EndpointSlice, and wait until DNS gives its address
    #[command(after_help = "\
Variables:
  POD_IP     the Pod's address
  POD_IPS    its addresses, joined by a comma, for a slice of each family
  NAMESPACE  if set, it must be the namespace in NAME

Example, in an init container:
  slicedns register $(POD_NAME).etcd-discovery.$(NAMESPACE).svc")]
    Register(register::RegisterArgs),
    /// Correct the EndpointSlices that the controller is late with
    #[command(after_help = "\
Examples:
  slicedns backfill --service etcd-client kube-apiserver --pod-selector 'app in (etcd,kube-apiserver)'
  slicedns backfill --withdraw")]
    Backfill(backfill::BackfillArgs),
    /// Print the configuration that makes the cluster's DNS ask slicedns
    #[command(after_help = "\
Examples:
  slicedns wiring coredns --kubeconfig ~/.kube/config --server 172.30.0.53 | kubectl replace -f -
  slicedns wiring coredns --server 172.30.0.53 --pod-cidr 10.128.0.0/14
  slicedns wiring coredns --server 172.30.0.53 --suffix --namespace clusters-demo
  slicedns wiring openshift --server 172.30.0.53 --standby 172.30.0.54")]
    Wiring(wiring::WiringArgs),
    /// Show the watches' health, and the control planes that need attention
    #[command(
        after_help = "Example:\n  kubectl -n slicedns exec deploy/slicedns -- /slicedns status"
    )]
    Status(status::StatusArgs),
    /// Prove that a cluster's DNS reaches slicedns
    #[command(after_help = "\
Exit codes:
  0  it reaches slicedns
  1  it bypasses slicedns, or the fallback or a watch is down
  2  it could not be asked

Example:
  kubectl -n slicedns exec deploy/slicedns -- /slicedns verify --against 172.30.0.10")]
    Verify(verify::VerifyArgs),
    /// Show why a name or an address gives its answer, or all of a namespace's members
    #[command(after_help = "\
Examples:
  kubectl -n slicedns exec deploy/slicedns -- /slicedns explain etcd-0.etcd-discovery.clusters-demo
  slicedns explain 10.128.0.5 --from-file dump.json --pod-selector app=etcd")]
    Explain(explain::ExplainArgs),
    /// Compare slicedns with the cluster's present DNS, on every name that it serves
    #[command(after_help = "\
Exit codes:
  0  no difference is unexplained
  1  some are
  2  it could not compare

Example:
  kubectl -n slicedns exec -it deploy/slicedns -- /slicedns diff --against 172.30.0.10")]
    Diff(diff::DiffArgs),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(slicedns completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print a small example cluster, for `serve --from-file`
    Example,
}

/// Runs the `slicedns` command with this process's arguments.
pub fn run() -> ExitCode {
    let code = match parse().map_err(Exit::usage).and_then(execute) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Exit { code, error }) => {
            let cause = with_short_words(&format!("{error:#}"));
            logging::write_line(&format!("slicedns: {}", printable(&cause)));
            ExitCode::from(code)
        }
    };
    logging::flush();
    code
}

/// Cuts very long words. An error quotes the bad value before it names the fix, and the printed
/// line has a limit, so a huge value would push the fix off its end.
fn with_short_words(text: &str) -> String {
    const MAX_WORD_CHARS: usize = 300;
    let shorten = |word: &str| match word.char_indices().nth(MAX_WORD_CHARS) {
        Some((end, _)) => format!("{}...", &word[..end]),
        None => word.to_owned(),
    };
    text.split(' ').map(shorten).collect::<Vec<_>>().join(" ")
}

/// How a command that did not succeed ends.
struct Exit {
    code: u8,
    error: anyhow::Error,
}

impl Exit {
    fn usage(error: anyhow::Error) -> Self {
        Self { code: EXIT_USAGE, error }
    }

    fn failure(error: anyhow::Error) -> Self {
        Self { code: EXIT_FAILURE, error }
    }
}

fn execute(command: Command) -> Result<(), Exit> {
    let result = match command {
        Command::Serve(args) => block_on(serve::run(*args)),
        Command::Register(mut args) => {
            args.complete().map_err(Exit::usage)?;
            block_on(register::run(args))
        }
        Command::Backfill(args) => block_on(backfill::run(args)),
        Command::Wiring(args) => wiring::run(&block_on(args.printout()).map_err(Exit::usage)?),
        Command::Explain(args) => block_on(explain::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Check(args) => return exit_by_verdict(block_on(check::run(args))),
        Command::Verify(args) => return exit_by_verdict(block_on(verify::run(args))),
        Command::Diff(args) => return exit_by_verdict(block_on(diff::run(args))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "slicedns", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Example => print(EXAMPLE_CLUSTER),
    };
    result.map_err(Exit::failure)
}

/// For a command that checks something, and returns why that failed if it did.
fn exit_by_verdict(verdict: Result<Option<String>>) -> Result<(), Exit> {
    match verdict {
        Ok(None) => Ok(()),
        Ok(Some(failure)) => Err(Exit::failure(anyhow!(failure))),
        Err(error) => Err(Exit { code: EXIT_NO_VERDICT, error }),
    }
}

pub fn command_line() -> clap::Command {
    Command::command()
        .mut_subcommand("serve", config::with_variables)
        .mut_subcommand("explain", explain::require_objects_for_settings)
}

fn parse() -> Result<Command> {
    let mut cli = command_line();
    let mut matches = cli.clone().try_get_matches().map_err(one_line)?;
    let serve_matches = matches.subcommand_matches("serve");
    if let Some(path) = serve_matches.and_then(|serve| serve.get_one::<PathBuf>("config")) {
        // The file's values become the flags' defaults, so the arguments are parsed a second time.
        let serve = cli.find_subcommand_mut("serve").context("no serve command")?;
        *serve = config::with_file_defaults(serve.clone(), path)?;
        matches = cli.try_get_matches().map_err(one_line)?;
    }
    let mut command = Command::from_arg_matches(&matches).map_err(one_line)?;
    if let (Command::Serve(args), Some((_, matches))) = (&mut command, matches.subcommand()) {
        keep_one_origin(args, matches)?;
        // Only the config file can give an empty list. It is refused here, and not when the file is
        // read, because a flag or a variable may replace it.
        if args.listen.is_empty() {
            bail!("'listen' in the config file is empty; give an address, or remove the key");
        }
    }
    Ok(command)
}

/// Objects come from a cluster or from files, never both. If both are set, the stronger setting
/// wins: a flag beats a variable, which beats the config file.
fn keep_one_origin(args: &mut ServeArgs, matches: &ArgMatches) -> Result<()> {
    let strength = |id: &str| -> Option<ValueSource> { matches.value_source(id) };
    match (strength("kubeconfig"), strength("from_file")) {
        (Some(cluster), Some(files)) if cluster == files => {
            bail!("--kubeconfig and --from-file are both set; keep one")
        }
        (cluster, files) if cluster > files => args.from_file = None,
        _ => {}
    }
    Ok(())
}

/// Turns clap's error into one line. clap also reports `--help` and `--version` as errors: those
/// are printed here, and end the process.
fn one_line(error: clap::Error) -> anyhow::Error {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let parts: Vec<String> = paragraphs
        .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"))
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    anyhow!("{}; see --help", parts.join("; "))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // Dropping the runtime would wait for blocking work, such as a read that a signal cut short.
    runtime.shutdown_background();
    result
}
