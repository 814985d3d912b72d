//! Whether a reset is active high or low.

use hdl_gen::black_box::Port;

use super::names::says_low;

const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// By its name, or else by how the file that declares it tests it.
pub fn is_low(reset: &Port) -> bool {
    let text = || hdl_files::read_text(&reset.place.0, MAX_SOURCE_BYTES).unwrap_or_default();
    says_low(reset) || is_tested_for_low(&reset.name, &String::from_utf8_lossy(&text()))
}

/// Whether more branches set a constant while `name` is low than while it is high. `if (!rst)` alone
/// may as well guard the work that is done out of reset.
fn is_tested_for_low(name: &str, source: &str) -> bool {
    let code = source.lines().filter_map(|line| line.split("//").next()?.split("--").next());
    let code = String::from_iter(code.flat_map(str::split_whitespace)).to_ascii_lowercase();
    let name = name.to_ascii_lowercase();
    let sets_constant = |rest: &&str| {
        let value = rest.split(';').next().and_then(|it| it.rsplit_once('=')).map(|it| it.1);
        value.is_some_and(|it| {
            it.starts_with(|first: char| first.is_ascii_digit() || "'>\"{".contains(first))
                || ["idle", "to_unsigned(", "to_signed("].iter().any(|word| it.contains(word))
        })
    };
    let count = |forms: &[&str]| -> usize {
        let tests = forms.iter().map(|form| form.replace('@', &name));
        tests.map(|test| code.split(&test).skip(1).filter(sets_constant).count()).sum()
    };
    let low = count(&["if(!@)", "if(~@)", "if(@==0)", "if(@==1'b0)", "if@='0'then", "if(@='0')"]);
    let high = count(&["if(@)", "if(@==1)", "if(@==1'b1)", "if@='1'then", "if(@='1')"]);
    code.contains(&format!("negedge{name})")) || low > high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_is_judged_by_its_tests() {
        for (source, is_low) in [
            ("always @(posedge c) if (rst) q <= 0; else q <= d;", false),
            ("always @(posedge c) if (!rst) q <= d; else q <= 0;", false),
            ("always @(posedge c) if ( ~rst ) begin q <= 8'd0; end else q <= d;", true),
            ("always @(posedge c or negedge rst) q <= rst ? d : 0;", true),
            ("if Rst = '0' then q <= (others => '0'); end if;", true),
            ("// if (!rst) q <= 0;", false),
        ] {
            assert_eq!(is_tested_for_low("rst", source), is_low, "{source}");
        }
    }
}
