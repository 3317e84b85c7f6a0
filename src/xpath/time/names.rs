//! The names of months and time zones, in lower case.

/// English, German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Polish, Turkish, Russian,
/// Ukrainian and Greek, in the forms that dates use.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia ocak января январь січня ιανουαρίου",
    "february februar février fevrier febrero febbraio fevereiro februari lutego şubat февраля февраль лютого φεβρουαρίου",
    "march märz mrz mars marzo março maart mrt marca mart марта березня μαρτίου μάρ",
    "april avril abril aprile kwietnia nisan апреля апрель квітня απριλίου",
    "may mai mayo maggio maio mei maj maja mayıs мая май травня μαΐου μαϊ μάι",
    "june juni juin junio giugno junho czerwca haziran июня июнь червня ιουνίου ιούν",
    "july juli juillet julio luglio julho lipca temmuz июля июль липня ιουλίου ιούλ",
    "august août aout agosto augustus augusti sierpnia ağustos августа серпня αυγούστου αύγ",
    "september septembre septiembre settembre setembro września eylül сентября сентябрь вересня σεπτεμβρίου",
    "october oktober octobre octubre ottobre outubro października ekim октября октябрь жовтня οκτωβρίου",
    "november novembre noviembre novembro listopada kasım ноября ноябрь листопада νοεμβρίου νοέ",
    "december dezember décembre decembre diciembre dicembre dezembro grudnia aralık декабря декабрь грудня δεκεμβρίου",
];

/// Minutes east of UTC. The North American names are as RFC 822 defines them. Others that have
/// several meanings, such as IST, BST and AST, are left out.
const ZONES: &[(i32, &str)] = &[
    (-600, "hst"),
    (-540, "akst"),
    (-480, "pst akdt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt"),
    (-240, "edt"),
    (-180, "brt art"),
    (-150, "ndt"),
    (0, "utc ut gmt z wet"),
    (60, "cet met mez west wat"),
    (120, "cest mest mesz eet sast cat"),
    (180, "eest msk мск eat trt"),
    (300, "pkt"),
    (345, "npt"),
    (420, "ict wib"),
    (480, "hkt sgt awst pht myt"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "nzst"),
    (780, "nzdt"),
];

/// The month, from 1, whose name starts with these three or more letters, if only one does.
pub(super) fn month(word: &str) -> Option<i8> {
    word.chars().nth(2)?;
    let is_named = |names: &str| names.split(' ').any(|name| name.starts_with(word));
    let mut found = (1..).zip(MONTHS).filter(|(_, names)| is_named(names));
    let (month, _) = found.next()?;
    found.next().is_none().then_some(month)
}

/// The zone's offset in seconds.
pub(super) fn zone(word: &str) -> Option<i32> {
    let mut zones = ZONES.iter();
    let (minutes, _) = zones.find(|(_, names)| names.split(' ').any(|name| name == word))?;
    Some(minutes * 60)
}
