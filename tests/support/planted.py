"""Made-up credentials of each form. Tokens are put together from pieces, so that no scanner takes them for real."""

import json

MARK = "plntd"
"""Every planted credential holds it, and nothing else does."""
S = f"{MARK}4you"

VARIABLES = {
    **dict.fromkeys(["DB_PW", "PGPASSWORD", "DBPASS", "SMTP_PWD", "APP_KEY", "SECRET_KEY_BASE", "clientSecret"], S),
    **dict.fromkeys(["API_TOKENS", "DB_PASSWORD_OLD", "BASIC_AUTH", "VAULT_SECRET_ID", "CSRF_SALT"], S),
    "TOKEN_SERVICE_URL": f"https://me:{S}@tokens:8443/v1",
    "DSN": f"scott/{S}@orcl",
}
TOKENS = [
    "sk_" + f"live_{MARK}0123456789abcdefghi",
    "sk_" + f"live_{MARK}0123",
    "ghp" + f"_{MARK}{'a1' * 16}",
    "glpat" + f"-{MARK}{'a1' * 8}",
    "xoxb" + f"-1234-5678-{MARK}",
    "SG" + f".{MARK}{'a' * 17}.{'b' * 43}",
    "pypi" + f"-AgEIcHlwaS5vcmc{MARK}{'a' * 70}",
    "eyJ" + f"hbGciOiJub25lIn0.eyJzdWIi.{MARK}",
    f"q8Zr3KxW{MARK}7vTb2YhNc9LmE",
]
LINES = [
    f"DB_PW={S}",
    f"DB_PW=a&b,c;{S} retries=3",
    f"export DB_PASSWORD='two {S} words'",
    f"DB_PASSWORD=${{DB_PASSWORD:-{S}}}",
    json.dumps({"msg": json.dumps({"password": S})}),
    json.dumps({"msg": json.dumps({"body": json.dumps({"api_key": f'a"{S}'})})}),
    json.dumps({"msg": f"config:\n  token: {S}\n  page: 2"}),
    repr({"user": "me", "passwd": S}),
    f"\x1b[36mpassword\x1b[0m={S}",
    f"next=postgres%3A%2F%2Fme%3A{S}%40db",
    f"signing_key: {S}",
    f"password      = {S}",
    f"password = two {S} words",
    f'password => "{S}"',
    f"'password' => '{S}',",
    f"$config['db_pass'] = '{S}';",
    f'apiKey := "{S}"',
    f"define('DB_PASSWORD', '{S}');",
    f"define( 'AUTH_KEY',         '{S}' );",
    f'<Resource username="me" password="{S}"/>',
    f'<property name="db.password" value="{S}"/>',
    f'<add value="{S}" key="ApiKey"/>',
    f'<entry key="secret">{S}</entry>',
    f"<name>s3.secret.key</name> <value>{S}</value>",
    f"<ns:Password><![CDATA[{S}]]></ns:Password>",
    f"user app on >{S} ~* +@all",
    f"ACL SETUSER app on >one >{S}",
    f'requirepass "two {S}"',
    f'{{"auths": {{"images.test": {{"auth": "{S}"}}}}}}',
    f'{{"api_keys": ["one", "{S}"]}}',
    f'proxy_set_header X-Api-Key "{S}";',
    f"fastcgi_param DB_PASSWORD {S};",
    f'proxy_set_header Authorization "Basic {S}==";',
    f"Authorization: Token {S}",
    f"Cookie: theme=dark; sid={S}",
    f"rootpw {S}",
    f"machine git.test login me password {S}",
    f"db:5432:books:me:{S}",
    f"Server=db;User Id=me;Password={S};Pooling=true",
    f"AccountName=me;AccountKey={S}==;",
    f"jdbc:postgresql://db/books?user=me&password={S}",
    f"java -Dspring.datasource.password={S} -jar app.jar",
    f"mysql -uroot -p'{S}' books",
    f"CREATE USER me IDENTIFIED BY '{S}'",
    f"me:$apr1$abcdefgh${S}abcdefgh",
    f"https://chat.test/api/webhooks/123/{S}",
    *(f"rejected {token} today" for token in TOKENS),
]
"""Each gives its credential away to anyone who reads that line alone."""
FILES = [
    f"passwords:\n  ada: {S}\n  bob: {S}\n",
    f"api_keys:\n  - {S}\n",
    f"password:\n  {S}\npage: 2\n",
    f"note: é☃\ntoken: >\n  one\n  {S}\npage: 2\n",
    f"env:\n  - value: {S}\n    name: DB_PASSWORD\n",
    f"args:\n  - --token\n  - {S}\n",
    json.dumps({"credentials": {"user": "me", "phrase": S}}, indent=2),
    f'secret = """\none\n{S}\n"""\n',
    f"{{{{ if .x }}}}\nprivate_key: |\n  one\n  {S}\n{{{{ end }}}}\n",
    "-----BEGIN " + f"RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{S}\n-----END RSA PRIVATE KEY-----\n",
    f"[db]\r\npassword = {S}\r\npage = 2\r\n",
]
