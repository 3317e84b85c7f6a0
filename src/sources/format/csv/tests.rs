use super::*;
use crate::model::Size;

fn read_with(text: &str, adjust: impl FnOnce(&mut CsvOptions)) -> Result<String, String> {
    let mut options = CsvOptions {
        row: "R".to_owned(),
        ..CsvOptions::default()
    };
    adjust(&mut options);
    let xml = to_xml(text, &options, &Limits::default(), &mut Findings::default())
        .map_err(|error| error.to_string())?;
    Ok(xml["<Rows>".len()..xml.len() - "</Rows>".len()].to_owned())
}

fn read(text: &str) -> Result<String, String> {
    read_with(text, |_| {})
}

#[test]
fn every_way_to_save_a_table_gives_the_same_rows() {
    let rows = "<R><Name>bolt, M4</Name><Price>1234.5</Price></R><R><Name>nut</Name></R>";
    for text in [
        "Name,Price\n\"bolt, M4\",1234.5\nnut,\n",
        "Name,Price\r\"bolt, M4\",\"1,234.5\"\rnut",
        "Name;Price\r\nbolt, M4;1.234,5\r\n;\r\n\r\nnut;\r\n",
        "Name\tPrice\nbolt, M4\t1\u{A0}234,5\nnut\t\n",
        "Name;Price\nbolt, M4;1.234,5 €\nnut;\nTotal;1.234,5 €\n",
        "```csv\nName,Price\n\"bolt, M4\",\"$1,234.5\"\nnut,\n```\n",
        "sep=;\nName;Price\nbolt, M4;1234,5\nnut;\n",
        "Stock, January\n\n Name ; Price \n bolt, M4 ; 1234,5 \nName;Price\nnut;\n",
        "Stock list,,\n,,\nName,Price,\n\"bolt, M4\",1234.5,\nnut,,\n",
    ] {
        assert_eq!(read(text).as_deref(), Ok(rows), "{text:?}");
    }
}

#[test]
fn headings_name_elements_and_attributes() {
    assert_eq!(
        read(",@Id,km/h,a,a\n0,<1>,2,3,4").unwrap(),
        r#"<R Id="&lt;1&gt;"><Column1>0</Column1><km_x002F_h>2</km_x002F_h><a>3</a><a>4</a></R>"#
    );
    assert_eq!(read("Name\nbolt").unwrap(), "<R><Name>bolt</Name></R>");
    assert_eq!(read("Name,Price\n").unwrap(), "");
    let keyed = read_with("Made by,Ann\nId,N\n1,2", |options| {
        options.key = "Id".into()
    });
    assert_eq!(keyed.unwrap(), "<R><Id>1</Id><N>2</N></R>");
}

#[test]
fn only_numbers_are_rewritten() {
    assert_eq!(
        read("A;B;C;D;E\n0,5;192.168.100.200;1,2;05.01.2026;1.234\n−1,5E-3;007;1,2,3;1.10;7")
            .unwrap(),
        "<R><A>0.5</A><B>192.168.100.200</B><C>1,2</C><D>05.01.2026</D><E>1234</E></R>\
         <R><A>-1.5E-3</A><B>007</B><C>1,2,3</C><D>1.10</D><E>7</E></R>"
    );
    assert_eq!(read("A,B\nx,1.234").unwrap(), "<R><A>x</A><B>1.234</B></R>");
}

#[test]
fn a_row_named_total_stays_unless_it_has_a_sum() {
    let rows = read("Name,Share\nEni,20%\nShell,30%\nTotal,25%").unwrap();
    assert!(
        rows.ends_with("<R><Name>Total</Name><Share>25</Share></R>"),
        "{rows}"
    );
}

#[test]
fn a_date_whose_day_could_be_its_month_is_a_warning() {
    let (text, mut findings) = (
        "Due,Size\n31/01/2026,1/2\n05/01/2026,3-4",
        Findings::default(),
    );
    let options = CsvOptions {
        row: "R".to_owned(),
        ..CsvOptions::default()
    };
    to_xml(text, &options, &Limits::default(), &mut findings).unwrap();
    assert!(findings.warnings[0].starts_with("line 3: in 05/01/2026 the day"));
}

#[test]
fn what_is_ambiguous_or_broken_names_its_cause() {
    for (text, cause) in [
        (
            "A;B\nx;1,234",
            "line 2: 1,234 may be a fraction or thousands; set decimal",
        ),
        ("A;B\nx;1.234", "set decimal"),
        ("A;B,C\n1;2,3", "set delimiter"),
        ("A,B\nx,1\ny,2\nz,3,5", "line 4 has 3 cells"),
        ("A,B\nx,\"1\ny,2\n", "line 2: a quote is never closed"),
        ("1,2\n3,4", "no header"),
        ("\n", "is empty"),
        ("<!DOCTYPE html>", "not CSV"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
    let settled = read_with("A;B,C\nx;1,234", |options| {
        (options.delimiter, options.decimal) = (Some(b';'), Some(','))
    });
    assert_eq!(
        settled.unwrap(),
        "<R><A>x</A><B_x002C_C>1.234</B_x002C_C></R>"
    );
}

#[test]
fn long_headings_cannot_outgrow_the_size_limit() {
    let limits = Limits {
        view_size: Size(1000),
        ..Limits::default()
    };
    let options = CsvOptions {
        row: "R".to_owned(),
        ..CsvOptions::default()
    };
    let text = "h".repeat(100) + &"\n1".repeat(100);
    let error = to_xml(&text, &options, &limits, &mut Findings::default()).unwrap_err();
    assert!(error.is_too_large());
}

#[test]
fn any_text_gives_an_error_or_well_formed_xml() {
    let parts = [
        "a", "@", "1", "234", ",", ";", ".", "\"", "\n", "\r", " ", "é", "<", "\0", "−",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text = String::from_iter((0..rng.usize(..20)).map(|_| parts[rng.usize(..parts.len())]));
        if let Ok(rows) = read(&text) {
            let xml = format!("<r>{rows}</r>");
            assert!(
                crate::xml::read::parse(&xml, &Limits::default()).is_ok(),
                "{text:?}"
            );
        }
    }
}
