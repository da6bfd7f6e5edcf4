# Writes the haven.* files in this directory: Rscript write_haven.R
library(haven)
d <- tibble::tibble(
 outcome=labelled(c(1,0,1,0,1,0), c(Survived=0, Died=1)),
 visits=labelled(c(0,1,2,8,3,5), c("8 or more"=8)),
 income=labelled(c(10,20,99,35.5,40,50), c(Refused=99)),
 arm=factor(c("low","high","low",NA,"mid","high"), c("low","mid","high")),
 site=c("Zürich","","Bern","Bern","Genf","Genf"),
 day=as.Date("2021-05-01")+c(0:4,NA),
 stamp=as.POSIXct("2021-05-01 12:30:00",tz="UTC")+0:5)
s <- d; s$score <- labelled_spss(c(1,2,-9,4,98,NA), c(Refused=-9), na_values=-9, na_range=c(97,99))
s$answer <- labelled_spss(c(1,2,9,1,2,1), c(no=1,yes=2,unknown=9), na_values=9)
s$code <- labelled_spss(c("m","f","x","m","f","m"), c(Male="m",Female="f"), na_values="x")
write_sav(s,"haven.sav"); write_sav(s,"haven.zsav",compress="zsav")
t <- d; t$score <- labelled(c(1,2,tagged_na("a"),4,tagged_na("b"),NA), c(Refused=tagged_na("a")))
t$answer <- labelled(c(1,2,tagged_na("a"),1,2,1), c(no=1,yes=2,unknown=tagged_na("a")))
write_dta(t,"haven.dta")
x <- zap_labels(d[c("visits","site","day","stamp")]); x$score <- c(1,2,tagged_na("A"),4,tagged_na("B"),NA)
write_xpt(x,"haven.xpt"); suppressWarnings(write_sas(x,"haven.sas7bdat"))
